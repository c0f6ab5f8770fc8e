"""`sweep` and `versus` on a simulated machine whose right answers are known. Only the declarations are real."""

import json
import math
import shutil

import pytest
from simulation.projects import MILLISECOND, memory_lab
from support import SUITE

from opwatch.commands.sweep import sweep
from opwatch.commands.versus import versus
from opwatch.contract.facts import Device
from opwatch.contract.messages import Status
from opwatch.measure.discovery import declared_suite
from opwatch.model.grid import Grid
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.report.output import ReportFiles
from opwatch.tables import grid_cases

MINE = """
from ._harness import Case, Operator

class Doubled(Operator):
    cases = [Case((8, 8)), Case((8, 8), layout="transposed"), Case((8, 8), layout="strided")]
    reference = lambda x: 2 * x
    xp = lambda xp, x: x + x
"""
SMALL, LARGE = (10, 10), (20, 10)
TIMES = Selection(tier=None, device=Device.CPU, metrics=("time",))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    families = [path.name for path in SUITE.glob("[!_]*.py") if path.stem != "contract"]
    shutil.copytree(SUITE, folder / "benchmark", ignore=lambda inside, names: families * (inside == str(SUITE)))
    (folder / "benchmark" / "mine.py").write_text(MINE)
    return folder


@pytest.fixture
def swept(folder, tmp_path, monkeypatch):
    def run(sides, seconds_of, **axes):
        def true_value(position, case):
            return seconds_of(position, case.shape) if case.is_timing else 8 * math.prod(case.shape)

        def list_for_the_lab_too(*arguments, **variables):
            lab.suite = declared_suite(*arguments, **variables)
            return lab.suite

        lab = memory_lab(folder, [], true_value, settings={"framework": "numpy"})
        monkeypatch.setattr(grid_cases, "declared_suite", list_for_the_lab_too)
        files = ReportFiles(tmp_path / "a.json")
        exit_code = sweep(lab, "doubled", sides, Grid([SMALL, LARGE], **axes), TIMES, 1.03, files)
        return exit_code, json.loads(files.json.read_text())

    return run


def test_a_sweep_of_one_side_gives_times_with_intervals_and_finds_the_cliff(swept):
    exit_code, report = swept(["r0"], lambda position, shape: MILLISECOND * (8 if shape == LARGE else 1))
    small, large = report["cases"]
    assert (exit_code, report["base"], report["head"]) == (0, None, "r0")
    assert [small["seconds"], large["seconds"]] == pytest.approx([MILLISECOND, 8 * MILLISECOND], rel=0.01)
    for row in report["cases"]:
        assert (row["verdict"], row["ratio"], row["rounds"]) == (None, None, 5)
        assert row["seconds_interval"][0] < row["seconds"] < row["seconds_interval"][1]
        assert row["gb_per_s"] == pytest.approx(8 * math.prod(row["shape"]) / row["seconds"] / 1e9)
    (cliff,) = report["cliffs"]
    assert (cliff["case"], cliff["times_lower"]) == (large["name"], pytest.approx(4, rel=0.02))


@pytest.mark.parametrize(
    ("status", "verdict", "expected"), [(Status.WRONG, "broken", 3), (Status.FAILED, "skipped", 2)]
)
def test_a_point_without_a_time_fails_the_sweep_and_costs_only_itself(swept, status, verdict, expected):
    failure = Failure(status, "planted")
    exit_code, report = swept(["r0"], lambda position, shape: failure if shape == SMALL else MILLISECOND)
    small, large = report["cases"]
    assert (exit_code, small["verdict"], small["seconds"], small["bytes"]) == (expected, verdict, None, None)
    assert small["reason"].endswith(": planted") and not small["reason"].startswith("base")
    assert large["seconds"] == pytest.approx(MILLISECOND, rel=0.01)


def test_a_sweep_of_two_sides_gives_a_verdict_for_each_point_and_thread_count(swept):
    def seconds_of(position, shape):
        return MILLISECOND * (1.5 if position and shape == LARGE else 1)

    exit_code, report = swept(["r0", "r1"], seconds_of, threads=[1, 2])
    rows = [(row["threads"], tuple(row["shape"]), row["verdict"]) for row in report["cases"]]
    assert rows == [(1, SMALL, "same"), (1, LARGE, "slower"), (2, SMALL, "same"), (2, LARGE, "slower")]
    assert (exit_code, report["cases"][1]["seconds"]) == (1, pytest.approx(1.5 * MILLISECOND, rel=0.01))


@pytest.fixture
def side_by_side(folder, tmp_path):
    def run(by_layout, expect=0, **options):
        lab = memory_lab(folder, [], lambda _, case: by_layout[case.facts.layout], settings={"framework": "numpy"})
        lab.suite = declared_suite(lab.project.benchmark_dir, "numpy")
        selection = Selection(device=Device.CPU, metrics=("time",))
        assert versus(lab, ["numpy=r1"], selection, 1.03, ReportFiles(tmp_path / "a.json"), **options) == expect
        return {row["layout"]: row for row in json.loads((tmp_path / "a.json").read_text())["cases"]}

    return run


def test_versus_sets_each_variant_against_the_plainest(side_by_side):
    rows = side_by_side({"contiguous": MILLISECOND, "strided": 3 * MILLISECOND, "transposed": MILLISECOND})
    assert [(row["verdict"], row["against"]) for row in rows.values()] == [
        (None, None),
        ("slower", "numpy cpu"),
        ("same", "numpy cpu"),
    ]
    assert [row["seconds"] / MILLISECOND for row in rows.values()] == pytest.approx([1, 3, 1], rel=0.02)


def test_a_variant_that_gives_a_wrong_answer_is_no_baseline_and_fails_the_run(side_by_side):
    wrong = Failure(Status.WRONG, "planted")
    rows = side_by_side({"contiguous": wrong, "strided": 2 * MILLISECOND, "transposed": MILLISECOND}, expect=3)
    assert (rows["contiguous"]["reason"], rows["contiguous"]["seconds"]) == ("planted", None)
    assert (rows["transposed"]["verdict"], rows["transposed"]["against"]) == ("faster", "numpy cpu strided")


def test_out_of_time_versus_keeps_its_rows_and_has_named_the_wrong_one(side_by_side, capsys):
    wrong = Failure(Status.WRONG, "planted")
    times = {"contiguous": MILLISECOND, "strided": 2 * MILLISECOND, "transposed": wrong}
    rows = side_by_side(times, expect=3, time_budget=1e-9)
    printed = capsys.readouterr()
    assert printed.err.splitlines()[0] == "doubled 8x8 forward numpy cpu transposed: wrong: planted"
    assert [row["status"] for row in rows.values()] == ["skipped", "skipped", "wrong"]
    assert "the time budget ran out before it was run" in printed.out
    side_by_side({**times, "transposed": MILLISECOND}, expect=2, time_budget=1e-9)
    assert "The time budget ran out before 2 cases could be timed" in capsys.readouterr().err
