"""What `compare`, `merge` and `asv continuous` report, in a simulated lab whose right answers are known."""

import json
import re
import shlex
from dataclasses import dataclass, field, replace

import click
import pytest
from simulation.lab import MemoryEnvironment, MemoryLab
from simulation.projects import FIRST_CALL, MILLISECOND, entry, memory_lab, stepping

from opwatch.asv_compat import safe_files
from opwatch.cli.options import OUTPUT_FILE
from opwatch.commands.compare import compare
from opwatch.commands.continuous import Display, continuous
from opwatch.commands.explain import explain
from opwatch.commands.merge import merge_reports
from opwatch.contract.messages import Status
from opwatch.model.comparison import ComparisonInterrupted
from opwatch.model.measurement import Failure, RunContext
from opwatch.model.selection import Selection
from opwatch.model.shards import Shard
from opwatch.model.verdict import Outcome, Verdict
from opwatch.report.numbers import change_in_words, outcome_cells
from opwatch.report.output import ReportFiles
from opwatch.system.errors import OpwatchError

A, B, C = NAMES = ("ops.time_a", "ops.time_b", "ops.time_c")
MANY = [f"ops.time_{number}" for number in range(60)]
# What the CI scripts of several projects search the standard output for.
GATE = re.compile("Traceback |failed|PERFORMANCE DECREASED")
safe_files.install()


@dataclass
class Run:
    code: int
    data: dict
    # The terminal, Markdown and HTML forms. The page is without its folded tables.
    texts: tuple[str, str, str]


@pytest.fixture
def files(tmp_path):
    return ReportFiles(tmp_path / "a.json", tmp_path / "a.md", tmp_path / "a.html")


@pytest.fixture
def written(files, capsys):
    def written(code=None):
        page = files.html.read_text().partition("<main>")[2]
        page = re.sub(r"<details><summary>\d+ \w+</summary>.*", "", page, flags=re.DOTALL)
        return Run(
            code, json.loads(files.json.read_text()), (capsys.readouterr().out, files.markdown.read_text(), page)
        )

    return written


@pytest.fixture
def run(files, written):
    def run(lab, factor=1.1, all_rows=False, **options):
        return written(compare(lab, "r0", "r1", Selection(), factor, replace(files, all_rows=all_rows), **options))

    return run


def altering(lab, change):
    """The lab, with each of its comparisons passed through `change`."""
    measure = lab.compare
    lab.compare = lambda *arguments: change(measure(*arguments))
    return lab


@dataclass
class MatrixLab(MemoryLab):
    rows: dict = field(default_factory=dict)

    def in_each_environment(self, specifiers=None):
        if unknown := set(specifiers or ()) - self.rows.keys():
            raise OpwatchError(f"no {unknown}.")
        return [self.rows[name] for name in specifiers or self.rows]


def matrix(folder, **steps):
    """Each keyword names an environment, and gives its steps."""
    lab = memory_lab(folder, NAMES, stepping({}))
    rows = {
        name: replace(lab, true_value=stepping(own), environment=MemoryEnvironment(name)) for name, own in steps.items()
    }
    return MatrixLab(**vars(lab), rows=rows)


def test_a_long_report_has_its_finding_and_a_count(tmp_path, run):
    lab = memory_lab(tmp_path, MANY, stepping({MANY[41]: {1: 2}}))
    short = run(lab)
    for text in short.texts:
        assert "Slower: 1 case got slower (exit code 1)" in text.strip().splitlines()[0]
        assert set(re.findall(r"ops\.time_\d+", text)) == {MANY[41]}
        assert "59 cases same" in text
    assert len(short.data["cases"]) == len(MANY)
    for text in run(lab, all_rows=True).texts:
        assert set(re.findall(r"ops\.time_\d+", text)) == set(MANY)


@pytest.mark.parametrize("skips", [4, 50])
def test_skips_never_hide_the_numbers_of_a_short_report(tmp_path, run, skips):
    def value(position, case):
        return MILLISECOND if case.name in NAMES else Failure(Status.SKIPPED, f"no {case.name}")

    for text in run(memory_lab(tmp_path, [A, B, *MANY[:skips]], value)).texts:
        assert A in text
        assert B in text
        assert re.search(r"\d[mμ]s", text)
        assert text.count("no ops.") <= 5


@pytest.mark.parametrize("others", [[], MANY])
def test_a_change_below_the_factor_is_said_to_have_moved(tmp_path, run, others):
    result = run(memory_lab(tmp_path, [A, *others], stepping({A: {1: 1.2}})), factor=1.3)
    assert (result.code, {case["verdict"] for case in result.data["cases"]}) == (0, {"same"})
    for text in result.texts:
        assert re.search(r"moved \+(19|20)\.\d%, by less than the factor of 1\.3", text)


def test_a_report_says_what_was_compared_on_what(tmp_path, run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1, 2")
    base = {"chainer": "7.0+cpu", "numpy": "1.26.4", "six": "1"}
    head = {"chainer": "7.0+cu130", "numpy": "2.0.0", "six": "1", "triton": "3"}
    lab = memory_lab(tmp_path, [A], stepping({A: {1: 2}}), settings={"threads": 2})
    result = run(
        altering(lab, lambda one: replace(one, contexts=(RunContext(packages=base), RunContext(packages=head))))
    )
    for text in result.texts:
        heading = text[: text.index(A)]
        for fact in ("r0 (chainer 7.0+cpu)", "r1 (chainer 7.0+cu130)", "numpy 1.26.4 to 2.0.0, triton absent to 3"):
            assert fact in heading
        assert re.search(r"threads\W+(dt><dd>)?2", heading)
        assert "simulated-py3" in heading
        assert "six" not in text
    words = shlex.split(result.data["cases"][0]["command"])
    assert set(words[: words.index("opwatch")]) >= {"OPWATCH_THREADS=2", "CUDA_VISIBLE_DEVICES=1, 2"}


@pytest.mark.parametrize(
    ("base", "head", "unit", "cells"),
    [
        (3.0, 50.0, "objects", ["3 objects", "50 objects"]),
        (0, 12345678, "unit", ["0", "12345678"]),
        (-300, -0.125, "dB", ["-300 dB", "-0.125 dB"]),
        (-2e6, 512, "bytes", ["-2MB", "512 bytes"]),
        (1, float("inf"), "bytes", ["1 bytes", "inf bytes"]),
    ],
)
def test_values_without_a_ratio_are_shown_exactly_and_with_their_unit(base, head, unit, cells):
    identity = {"name": "track_x", "metric": "track", "version": "", "factor": 1.1}
    outcome = Outcome(**identity, verdict=Verdict.SLOWER, base_value=base, head_value=head, unit=unit)
    assert outcome_cells(outcome) == ["slower", "", "", *cells]
    assert change_in_words(outcome) == ("slower", " to ".join(cells))


@pytest.mark.parametrize(
    ("interval", "in_words", "in_a_cell"),
    [
        ((1.5, 99.96), "ratio 1.50 to 100", "1.500 to 99.96"),
        ((142.3, 1804.2), "ratio 142 to 1800", "142.3 to 1804"),
        ((0.00049, 25000.0), "ratio 0.000490 to 25000", "0.0004900 to 25000"),
    ],
)
def test_a_large_ratio_is_written_as_a_plain_number(interval, in_words, in_a_cell):
    identity = {"name": "time_x", "metric": "time", "version": "", "factor": 1.1, "unit": "seconds"}
    outcome = Outcome(**identity, verdict=Verdict.SLOWER, ratio=interval[1], interval=interval)
    assert change_in_words(outcome)[1] == in_words
    assert outcome_cells(outcome)[1:3] == [in_a_cell.split()[-1], in_a_cell]


def test_a_unit_stays_text(tmp_path, run):
    lab = memory_lab(tmp_path, [entry("ops.track_a", unit="<b>a|b")], lambda position, case: 3 + 47 * position)
    _, markdown, page = run(lab).texts
    assert re.search(r"\| ` [\d.]+ <b>a\\\|b ` \|", markdown)
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("settings", "options", "code"),
    [({}, {}, 2), ({}, {"allow_incomplete": True}, 0), ({"allow_incomplete": True}, {}, 0)],
)
def test_an_incomplete_run_says_so_first_and_passes_only_if_allowed(tmp_path, run, settings, options, code):
    def leave_the_last_unseen(comparison):
        *seen, last = comparison.findings
        unseen = replace(last, verdict=Verdict.UNSURE, estimate=None, base_values=()).never_reached()
        return comparison.with_findings([*seen, unseen])

    result = run(
        altering(memory_lab(tmp_path, NAMES, stepping({}), settings=settings), leave_the_last_unseen), **options
    )
    assert (result.code, result.data["exit_code"], result.data["incomplete"]) == (code, code, True)
    for text in result.texts:
        lines = [line for line in text.splitlines() if line]
        assert "incomplete" in lines[0].lower()
        assert "1 case never got a first look. Raise the time budget" in lines[1]
        assert "--allow-incomplete" in "".join(lines[:3])


def test_an_incomplete_shard_and_its_merge_do_not_pass(tmp_path, files):
    lab = memory_lab(tmp_path, NAMES, stepping({}))
    parts = [tmp_path / f"{index}.json" for index in (1, 2)]

    def shard(index, **options):
        return compare(
            lab, "r0", "r1", Selection(), 1.1, ReportFiles(parts[index - 1]), shard=Shard(index, 2), **options
        )

    assert (shard(1), shard(2, time_budget=1e-6, allow_incomplete=True), shard(2, time_budget=1e-6)) == (0, 0, 2)
    assert (merge_reports(parts, files), merge_reports(parts, files, allow_incomplete=True)) == (2, 0)

    # The first release wrote no `incomplete`, and gave such a shard 0.
    for path in parts:
        data = json.loads(path.read_text())
        cases = [{key: value for key, value in case.items() if key != "incomplete"} for case in data["cases"]]
        kept = {key: data[key] for key in ("schema", "base", "head", "factor", "seconds", "complaints", "shard")}
        path.write_text(json.dumps({**kept, "exit_code": 0, "cases": cases}))
    assert merge_reports(parts, files) == 2


@pytest.mark.parametrize(("steps", "code"), [({}, 2), ({A: {1: 2}}, 1)])
def test_an_interrupt_reports_what_is_decided_and_never_as_a_pass(tmp_path, files, written, steps, code):
    def interrupt(comparison):
        raise ComparisonInterrupted(KeyboardInterrupt(15), comparison)

    lab = altering(memory_lab(tmp_path, NAMES, stepping(steps)), interrupt)
    with pytest.raises(KeyboardInterrupt) as raised:
        compare(lab, "r0", "r1", Selection(), 1.1, files, shard=Shard(1, 1), allow_incomplete=True)
    result = written()
    assert (raised.value.args, result.data["exit_code"], len(result.data["cases"])) == ((15,), code, 3)
    assert all("Interrupted and incomplete" in text.strip().splitlines()[0] for text in result.texts)
    assert merge_reports([files.json], ReportFiles(), allow_incomplete=True) == code


def test_a_first_call_passes_no_run_whose_other_cases_are_all_unsure(tmp_path, files, written):
    def blur(comparison):
        findings = comparison.findings
        return comparison.with_findings(
            replace(one, verdict=Verdict.UNSURE) if one.case.is_timing else one for one in findings
        )

    lab = altering(memory_lab(tmp_path, [A, FIRST_CALL], stepping({})), blur)
    assert compare(lab, "r0", "r1", Selection(), 1.1, files) == 2
    assert all(
        "no case but a first call was decided" in text and "raise --factor" in text and "--bench" in text
        for text in written().texts
    )
    assert compare(lab, "r0", "r1", Selection(), 1.1, files, shard=Shard(1, 1)) == 0
    assert all("no verdict" in text for text in written().texts)
    assert merge_reports([files.json], ReportFiles()) == 2


def test_an_interrupt_while_profiling_or_building_loses_no_verdict(tmp_path, files, written):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    for environment, method in (("a", "explain"), ("b", "build")):
        lab = matrix(tmp_path, a={A: {1: 2}}, b={})
        setattr(lab.rows[environment], method, interrupt)
        with pytest.raises(KeyboardInterrupt):
            compare(lab, "r0", "r1", Selection(), 1.1, files)
        data = written().data
        assert (data["interrupted"], data["cases"][0]["verdict"]) == (True, "slower")
        files.json.unlink()


def test_every_environment_is_checked_and_named(tmp_path, run):
    lab = matrix(tmp_path, a={}, b={B: {1: 3}})
    result = run(lab)
    worst = result.data["cases"][0]
    assert (result.code, len(result.data["cases"]), worst["name"], worst["environment"]) == (1, 6, B, "b")
    assert " -E b " in worst["command"]
    assert all("[b]" in text and "[a]" in text for text in result.texts)
    assert (run(lab, environments=["a"]).code, run(lab, environments=["b"]).code) == (0, 1)
    with pytest.raises(OpwatchError, match="matrix has a, b"):
        run(lab, environments=["a", "c"])


def test_shards_and_explain_cover_every_environment(tmp_path, files, written):
    lab = matrix(tmp_path, a={}, b={B: {1: 3}})
    parts = [tmp_path / f"{index}.json" for index in (1, 2)]
    for index, path in enumerate(parts, 1):
        compare(lab, "r0", "r1", Selection(), 1.1, ReportFiles(path), shard=Shard(index, 2))
    assert merge_reports(parts, files) == 1
    merged = written().data
    assert sorted((case["environment"], case["name"]) for case in merged["cases"]) == [
        (e, n) for e in "ab" for n in NAMES
    ]
    assert [setup["environment"] for setup in merged["setups"]] == ["a", "b"]
    explain(lab, "r0", "r1", Selection(), 1.1, tmp_path, files.json)
    explained = json.loads(files.json.read_text())
    assert (explained["case"]["name"], explained["setup"]["environment"]) == (B, "b")


@pytest.mark.parametrize(("steps", "code"), [({}, 2), ({B: {1: 3}}, 1)])
def test_an_environment_that_does_not_build_neither_passes_nor_hides_the_others(tmp_path, run, steps, code):
    lab = matrix(tmp_path, a={}, b=steps)
    lab.rows["a"].unbuildable = {1}
    result = run(lab, allow_incomplete=True)
    assert (result.code, result.data["environment_errors"]) == (code, ["a: Can't build r1."])
    assert all("Nothing could be compared in 1 environment" in text for text in result.texts)


def test_environments_share_one_time_budget(tmp_path, run):
    lab = matrix(tmp_path, a={}, b={})
    run(lab, factor=1.001, time_budget=6)
    assert lab.now() < 7
    assert all(case["rounds"] for case in run(lab, factor=1.001, time_budget=6).data["cases"])


@pytest.mark.parametrize(
    ("head", "time_budget", "code", "last_line"),
    [
        (MILLISECOND, None, 0, "BENCHMARKS NOT SIGNIFICANTLY CHANGED."),
        (MILLISECOND / 2, None, 0, "PERFORMANCE INCREASED."),
        (MILLISECOND * 2, None, 1, "PERFORMANCE DECREASED."),
        (Failure(Status.TIMEOUT, "too long"), None, 3, "PERFORMANCE DECREASED."),
        (MILLISECOND, 1e-6, 2, "opwatch: the check failed"),
    ],
)
def test_asv_continuous_ends_with_the_lines_that_ci_scripts_search_for(
    tmp_path, capsys, head, time_budget, code, last_line
):
    def value(position, case):
        skip = Failure(Status.SKIPPED, "not here", detail="Traceback (most recent call last)")
        return skip if case.name == C else head if position and case.name == A else MILLISECOND

    lab = memory_lab(tmp_path, NAMES, value, settings={"time_budget": time_budget})
    assert continuous(lab, "r0", "r1", Selection(), 1.1, Display(show_stderr=True)) == code
    output = capsys.readouterr().out
    assert output.splitlines()[-1] == last_line
    assert ("SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY." in output) == last_line.startswith("PERFORMANCE")
    assert bool(GATE.search(output)) == (code != 0)


def test_an_output_that_can_not_be_written_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    for name in ("file/a.json", "x" * 300, "."):
        with pytest.raises((OpwatchError, click.BadParameter)):
            OUTPUT_FILE.convert(str(tmp_path / name), None, None)
    assert OUTPUT_FILE.convert(str(tmp_path / "new/a.json"), None, None) == tmp_path / "new/a.json"
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_run_that_ends_without_a_report_leaves_no_older_verdict(tmp_path, files):
    lab = memory_lab(tmp_path, NAMES, stepping({}))
    paths = (files.json, files.markdown, files.html)
    assert compare(lab, "r0", "r1", Selection(), 1.1, files) == 0
    with pytest.raises(OpwatchError):
        compare(lab, "r0", "no-such-revision", Selection(), 1.1, files)
    assert all(path.read_text() for path in paths)
    with pytest.raises(OpwatchError):
        compare(memory_lab(tmp_path, NAMES, stepping({}), unbuildable=[1]), "r0", "r1", Selection(), 1.1, files)
    assert [path.read_text() for path in paths] == ["", "", ""]


def test_a_case_that_takes_more_memory_is_not_called_slower_in_words(tmp_path, run):
    peak = entry("ops.track_peak", type="track", unit="bytes")
    texts = run(memory_lab(tmp_path, [peak], lambda position, case: 1e6 * (1 + position))).texts
    assert all("1 case took more memory" in text and "2MB" in text for text in texts)
    assert ">more memory<" in texts[2]
