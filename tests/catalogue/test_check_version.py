"""Stored results turn stale when the meaning of the check changes, and only then."""

import re
import shutil

import pytest
from support import SUITE, host_build, run_in

pytestmark = pytest.mark.real

VERSIONS = """
    import json
    from benchmarks.arithmetic import Add

    print(json.dumps([one.opwatch["check_version"][:16] for one in (Add.time_forward, Add.time_forward_variant)]))
"""
# What results hold that were stored before the digest covered all of the check.
STORED = ["cf8b9f1d159dfef2", "3ee81171ae36419b"]


def versions_after(folder, *edits):
    suite = shutil.copytree(SUITE, folder / "benchmarks", dirs_exist_ok=True)
    for file, old, new in edits:
        text, count = re.subn(old, new, (suite / file).read_text())
        assert count, old
        (suite / file).write_text(text)
    return run_in(host_build("numpy", OPWATCH_TIER="wide", OPWATCH_DESCRIBE_ONLY="1"), VERSIONS, folder)


def test_stored_results_stay_current(tmp_path):
    """If an edit has kept the check's meaning, see `_RULES_RELEASED_AS`. If it has not, update STORED."""
    assert versions_after(tmp_path) == STORED


def test_names_comments_and_wording_leave_results_current(tmp_path):
    edits = [
        ("_harness/check/tolerances.py", r"\btypical\b", "usual"),
        ("_harness/check/tolerances.py", r"\b_norm\b", "_length"),
        ("_harness/check/tolerances.py", r"\b_STEP\b", "_DELTA"),
        ("_harness/check/tolerances.py", r"\bcase_dtype\b", "wanted"),
        ("_harness/check/tolerances.py", r"for _, one in passes", "for _, each in passes"),
        ("_harness/check/tolerances.py", r"\[one\[name\]", "[each[name]"),
        ("_harness/check/tolerances.py", "# Best of three", "# Two of three"),
        ("_harness/check/tolerances.py", "is wrong in", "differs in"),
        ("_harness/check/tolerances.py", r"\Z", "\n\ndef unused():\n    return 1\n"),
        ("_harness/check/calls.py", r"\b_is_right\b", "_passes"),
        ("_harness/check/calls.py", "in its first two calls", "at first"),
        ("_harness/asv/prepared.py", "return direction in self._warm", "return self._warm >= {direction}"),
    ]
    assert versions_after(tmp_path, *edits) == STORED


def slow(*edit):
    return pytest.param(*edit, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("_harness/check/calls.py", r"self._require_own_memory\(first, second\)", "pass"),
        ("_harness/check/tolerances.py", r"np.abs\(reference\) \+ typical", "np.abs(output) + typical"),
        ("_harness/check/arguments.py", "if name in may_overwrite", "if name not in may_overwrite"),
        slow("_harness/check/tolerances.py", r"2.0\*\*-30", "2.0**-20"),
        slow("_harness/check/records.py", r"0.1 \* tolerance", "10 * tolerance"),
        slow("_harness/check/tolerances.py", "LOOSEST = 0.05", "LOOSEST = 0.5"),
        slow("_harness/check/judges.py", "_WEIGHT_SLACK = 10\n", "_WEIGHT_SLACK = 1000\n"),
        slow("_harness/check/case_check.py", r"check.after_timing\(passed\)", "pass"),
        slow("_harness/asv/prepared.py", r"self._check.before_timing\(direction\)", "pass"),
        slow("_harness/check/tiling.py", r"\(order\[place\] \+ 1\)", "order[place]"),
        slow("_harness/check/workload.py", r"size \* 3 // 7 \| 1", "size"),
        slow("_gpu/large_arrays.py", r"<= allowed\n\n\ndef plain", "<= 2 * allowed\n\n\ndef plain"),
        slow("_frameworks/base.py", "flags.c_contiguous", "flags.aligned"),
    ],
)
def test_a_change_of_meaning_in_any_part_makes_results_stale(tmp_path, file, old, new):
    assert not set(versions_after(tmp_path, (file, old, new))) & set(STORED)


def test_every_module_that_can_fail_an_answer_is_covered():
    covered = run_in(
        host_build("numpy"),
        "import json, benchmarks._harness.identity.check_digest as rules; print(json.dumps(list(rules.MODULES)))",
    )
    # Nothing that plain callables give is stored.
    files = [path for path in SUITE.glob("_*/**/*.py") if path.parent.name != "_callables"]
    judging = {path.stem for path in files if re.search(r"raise \S*WrongAnswer", path.read_text())}
    assert judging and judging <= set(covered)
