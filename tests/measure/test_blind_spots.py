"""Changes that a case meets without naming them, and what a brief timing may call `same`."""

import math
import random
from pathlib import Path

import pytest
from simulation.pair import Noise, SimulatedPair, VirtualClock
from simulation.projects import MILLISECOND, suite_of
from test_footprints import affected, trace

from opwatch.measure.comparison import compare
from opwatch.model.comparison import FALSE_ALARM_RATE, Plan
from opwatch.model.selection import Selection

READERS = """
import inspect, operator
import lib
from lib import constants
KIND = "ZE"
def time_computed(): getattr(constants, "SI" + KIND)
def time_getter(): operator.attrgetter("SI" + KIND)(constants)
def time_every_value(): list(vars(constants).values())
def time_members(): inspect.getmembers(constants)
def time_class_attribute(): getattr(lib.Child(), "lim" + "it".strip())
def time_docstring(): len(lib.plain.__doc__)
def time_other(): lib.table()
"""
LOOKING_UP = {"computed", "getter", "every_value", "members", "class_attribute"}


@pytest.mark.real
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("constants.py", "SIZE = 10", "SIZE = 11"), LOOKING_UP),
        (("work.py", "limit = 5", "limit = 6"), LOOKING_UP),
        (("work.py", '"Adds up."', '"Sums."'), {"docstring"}),
        (("quiet.py", "9", "9\n__version_tuple__ = version_tuple = (2,)"), set()),
    ],
)
def test_a_case_that_may_read_a_changed_value_without_naming_it_is_measured(tmp_path, edit, expected):
    assert affected(trace(tmp_path, [edit], READERS)[1]) == expected


@pytest.mark.real
def test_a_computed_name_at_import_reaches_every_case(tmp_path):
    benchmarks = "import lib\nN = getattr(lib.constants, 'size'.upper())\ndef time_n(): range(N)\n"
    change, _ = trace(tmp_path, [("constants.py", "SIZE = 10", "SIZE = 11")], benchmarks)
    assert "SIZE in lib/constants.py differs" in (change.why_all_are_affected or "")


@pytest.mark.real
def test_changed_code_that_only_the_timed_calls_reach_is_measured(tmp_path):
    # Each call outlasts a sample, so the first trace makes two.
    benchmarks = (
        "import itertools, time, lib\ncalls = itertools.count()\n"
        "def time_late():\n  time.sleep(0.003)\n  if next(calls) > 3: lib.prepare()\n"
    )
    edit = ("work.py", "def prepare():\n    return 1", "def prepare():\n    return 2")
    (footprint,) = trace(tmp_path, [edit], benchmarks)[1].values()
    assert (footprint.is_affected, footprint.functions) == (True, {"lib/work.py:prepare"})


def unchanged_by_footprint(ratios, noise, seed=0):
    true_ratios = {f"time_{index}": ratio for index, ratio in enumerate(ratios)}
    pair = SimulatedPair(
        ("base", "head"),
        suite_of(Path(), *true_ratios),
        lambda side, case: MILLISECOND * true_ratios[case.name] ** side,
        noise,
        VirtualClock(),
        random.Random(seed),
        is_affected=lambda case: False,
    )
    return [finding.outcome() for finding in compare(pair, Selection(), Plan(seed=seed)).findings]


@pytest.mark.parametrize(("ratio", "verdict"), [(1.074, "slower"), (1 / 1.074, "faster")])
def test_a_change_past_the_factor_that_the_footprint_missed_is_found(ratio, verdict):
    (outcome,) = unchanged_by_footprint([ratio], Noise())
    assert (outcome.verdict, outcome.basis) == (verdict, "measured")


def test_noisy_looks_are_never_the_same_past_the_factor_and_raise_no_more_alarms():
    runs = [unchanged_by_footprint([1] * 30, Noise(turns=0.02, children=0.02), seed) for seed in range(20)]
    same = [outcome for run in runs for outcome in run if outcome.verdict == "same"]
    assert max(abs(math.log(outcome.ratio)) for outcome in same) <= math.log(1.03)
    alarms = sum(any(outcome.verdict == "slower" or outcome.incomplete for outcome in run) for run in runs)
    assert alarms <= math.ceil(FALSE_ALARM_RATE * len(runs))
