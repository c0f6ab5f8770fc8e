"""How `make gpu-check` shares the GPU and its time among parts, and what may count as a pass."""

import sys
import time
from dataclasses import replace

import pytest
from gpu_check import parts, schedule, verdicts
from gpu_check.report import Report
from gpu_check.schedule import Part, run_parts, seconds_for_first
from simulation.comparisons import run, timings

from opwatch.contract.messages import Status
from opwatch.model.measurement import Failure
from opwatch.model.verdict import Verdict

# Stands in for a part, and does what its name says.
PART = """
import json, pathlib, sys, time
name, deadline, file = sys.argv[1:]
folder = pathlib.Path(file).parent
(folder / f"{name}.started").touch()
holds = True
if name.startswith("meets"):
    while len(list(folder.glob("meets*.started"))) < 2:
        time.sleep(0.01)
elif name.startswith("alone"):
    ended = (folder / "report.md").read_text()
    holds = all(f"| {one.stem} | not run" not in ended for one in folder.glob("*.started") if one.stem != name)
elif name == "hangs":
    time.sleep(1000)
elif name == "crashes":
    sys.exit("no luck")
pathlib.Path(file).write_text(json.dumps({"holds": holds, "summary": "done"}))
"""


@pytest.fixture
def check(tmp_path):
    def check(budget, **chosen):
        report = Report(tmp_path, chosen)
        code = run_parts(chosen, report, [sys.executable, "-c", PART], time.monotonic() + budget)
        return code, report.path.read_text()

    return check


def test_checks_run_together_and_each_timing_starts_after_all_before_it_are_reported(check, capsys):
    timed, untimed = Part(None, 1), Part(None, 1, times=False)
    code, report = check(120, alone1=timed, meets1=untimed, alone2=timed, meets2=untimed)
    assert (code, report.count("| holds |")) == (0, 4), report
    said = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert (said[0], said[3:7]) == ("meets1, meets2", ["alone1", "alone1", "alone2", "alone2"])


def test_a_part_that_hangs_or_crashes_fails_and_leaves_the_later_ones_their_time(check, monkeypatch):
    monkeypatch.setattr(schedule, "_SECONDS_TO_WIND_UP", 0)
    code, report = check(100, hangs=Part(None, 1), crashes=Part(None, 100), alone=Part(None, 100))
    assert code == 1
    for words in ("| hangs | FAILS |", "was killed", "| crashes | FAILS |", "no luck", "| alone | holds |"):
        assert words in report


def test_a_part_that_gets_no_time_fails_whatever_it_found_before(check):
    assert check(120, alone=Part(None, 1))[0] == 0
    code, report = check(0, alone=Part(None, 1))
    assert (code, "| alone | FAILS |" in report, "no time to start it" in report) == (1, True, True)


@pytest.mark.parametrize(("left", "seconds"), [(600, 400), (300, 100), (150, 50), (0, 0)])
def test_a_step_gets_the_spare_time_or_else_its_share(left, seconds):
    assert seconds_for_first([100, 50, 150], left) == seconds


def test_the_default_is_a_few_parts_and_a_misspelt_one_is_refused():
    assert set(parts.chosen([])) < set(parts.chosen(["all"]))
    with pytest.raises(SystemExit, match="no part 'answers'"):
        parts.chosen(["answers"])


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({}, True),
        ({"verdict": Verdict.SKIPPED, "failure": Failure(Status.SKIPPED, "no room")}, False),
        ({"verdict": Verdict.UNSURE, "ran_out_of_time": True}, False),
    ],
)
def test_identical_code_holds_only_if_every_case_was_timed_to_its_end(monkeypatch, change, holds):
    whole = run(timings(1, 1))
    comparison = whole.with_findings([whole.findings[0], replace(whole.findings[1], **change)])
    monkeypatch.setattr(verdicts, "build_of", str)
    monkeypatch.setattr(verdicts, "_timings_by_operator", lambda *_: [])
    monkeypatch.setattr(verdicts, "_compare", lambda *_: comparison)
    assert verdicts.check_identical("torch", [slice(None)], 0).holds == holds
