"""The real schedule, on a simulated pair of workers."""

import random
from pathlib import Path

import pytest
from scipy import stats
from simulation.comparisons import QUIET, run, timings
from simulation.pair import Noise, SimulatedPair, VirtualClock
from simulation.projects import entry, suite_of

from opwatch.contract.messages import Status
from opwatch.measure.comparison import compare
from opwatch.model.comparison import FALSE_ALARM_RATE, ComparisonInterrupted, Plan
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.model.verdict import LEVEL, Side


@pytest.mark.parametrize("noise", [QUIET, Noise(parents=0.01), Noise(parents=0.02), Noise(turns=0.01, children=0.02)])
@pytest.mark.parametrize(("cases", "runs"), [(4, 60), (40, 8)])
def test_intervals_hold_their_level_whatever_bias_processes_share(noise, cases, runs):
    ratios = [1.05, 1, 1, 1] * (cases // 4)
    runs = [run(timings(*ratios), noise, seed).findings for seed in range(runs)]
    found = [pair for findings in runs for pair in zip(ratios, findings, strict=True)]
    assert sum(one.estimate.low <= ratio <= one.estimate.high for ratio, one in found) >= LEVEL * len(found)
    slowed = [one.verdict for ratio, one in found if ratio > 1]
    assert stats.binomtest(slowed.count("same"), len(slowed), 0.01, alternative="greater").pvalue > 0.01
    assert {one.verdict for ratio, one in found if ratio == 1} <= {"same", "unsure"}


def test_identical_code_rarely_fails_even_where_the_factor_is_no_help():
    runs = [run(timings(1, 1, 1), Noise(children=0.1), seed, factor=1.0001) for seed in range(100)]
    failures = sum(any(one.verdict == "slower" or one.is_incomplete for one in each.findings) for each in runs)
    assert stats.binomtest(failures, len(runs), 2 * FALSE_ALARM_RATE, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("seconds", [0.1, 1, 2, 2.6, 3.5, 4.5, 5, 7, 20])
def test_no_time_budget_lets_a_large_slowdown_pass(seconds):
    for seed in range(5):
        comparison = run(timings(*[1] * 39, 6), seed=seed, deadline=seconds)
        assert comparison.exit_code() in ((1,) if seconds >= 5 else (1, 2))
        rounds = [one.rounds for one in comparison.findings]
        assert min(rounds) > 0 or max(rounds) <= 1


def test_the_cases_that_a_budget_leaves_out_are_not_always_the_same():
    unseen = [
        {one.case.name for one in run(timings(*[1] * 20), seed=seed, deadline=1).findings if not one.rounds}
        for seed in range(12)
    ]
    assert all(unseen)
    assert not set.intersection(*unseen)


def test_a_budget_that_ends_after_every_case_was_seen_unchanged_is_no_failure():
    values = {**timings(*[1] * 10), "track_size": (5, 5)}
    benchmarks = [*timings(*[1] * 10), entry("track_size", type="memory")]
    assert run(values, benchmarks=benchmarks, deadline=1.3).exit_code() == 0
    incomplete = run({**values, "time_000": (1, 1.2)}, benchmarks=benchmarks, deadline=1.3)
    assert (incomplete.exit_code(), incomplete.exit_code(allow_incomplete=True)) == (2, 0)


def test_a_slowdown_too_noisy_to_confirm_does_not_pass():
    chance = random.Random(0)
    values = {"time_steady": (1, 1), "time_wild": (1, lambda: 2 * chance.lognormvariate(0, 3))}
    assert run(values).exit_code() in (1, 2)


def test_an_interrupt_keeps_what_is_decided():
    def interrupt(part):
        raise KeyboardInterrupt(15)

    with pytest.raises(ComparisonInterrupted) as caught:
        run(timings(1, 1, 1), on_finished=interrupt)
    assert caught.value.args == (15,)
    findings = caught.value.so_far.findings
    assert sorted(one.reason or one.verdict for one in findings) == ["interrupted after 2 rounds"] * 2 + ["same"]


@pytest.mark.parametrize(
    ("base", "head", "verdict", "ratio"),
    [
        (0, 50, "slower", None),
        (2, 0, "faster", None),
        (-1, 1, "slower", None),
        (-300, -100, "slower", 1 / 3),
        (-100, -300, "faster", 3),
        (1, 3, "slower", 3),
        (0, 0, "same", 1),
        (-7, -7, "same", 1),
    ],
)
@pytest.mark.parametrize("higher_is_better", [False, True])
def test_a_tracked_value_of_any_sign_gets_a_verdict(base, head, verdict, ratio, higher_is_better):
    benchmarks = [entry("track_it", higher_is_better=higher_is_better)]
    outcome = run({"track_it": (base, head)}, benchmarks=benchmarks).findings[0].outcome()
    opposite = {"slower": "faster", "faster": "slower", "same": "same"}[verdict]
    assert outcome.verdict == (opposite if higher_is_better else verdict)
    assert (outcome.ratio, outcome.base_value, outcome.head_value) == (pytest.approx(ratio), base, head)
    assert (outcome.size > 0) == (outcome.verdict == "slower")


FAILS, SKIPS = Failure(Status.FAILED, "NameError"), Failure(Status.SKIPPED, "no GPU")


@pytest.mark.parametrize(
    ("sides", "in_catalogue", "exit_code"),
    [
        ((FAILS, FAILS), False, 2),
        ((SKIPS, FAILS), False, 2),
        ((FAILS, 1), False, 0),
        ((SKIPS, SKIPS), False, 0),
        ((1, FAILS), False, 3),
        # An old bug in the framework is not this change's fault, nor the user's.
        ((FAILS, FAILS), True, 0),
    ],
)
def test_a_users_benchmark_that_fails_on_the_head_never_passes(sides, in_catalogue, exit_code):
    facts = {"metric": "time", "in_catalogue": in_catalogue, "cases": [{}]}
    benchmarks = ["time_fine", entry("time_it", opwatch=facts)]
    comparison = run({"time_fine": (1, 1), "time_it": sides}, benchmarks=benchmarks)
    assert comparison.exit_code() == exit_code
    assert comparison.findings[1].failed_side == (Side.HEAD if exit_code == 3 else Side.BASE)


def run_with_footprints(values, affected, **plan):
    suite = suite_of(Path(), *values)
    pair = SimulatedPair(
        ("base", "head"),
        suite,
        lambda side, case: values[case.name][side],
        QUIET,
        VirtualClock(),
        random.Random(0),
        is_affected=lambda case: case.name in affected,
    )
    return [finding.outcome() for finding in compare(pair, Selection(), Plan(seed=0, **plan)).findings]


def test_unchanged_code_gets_one_look_with_a_wide_interval_and_changed_code_the_full_test():
    unchanged, changed, slowed = run_with_footprints(timings(1, 1, 1.05), {"time_001", "time_002"})
    assert (unchanged.basis, unchanged.verdict, unchanged.rounds) == ("unchanged", "same", 1)
    assert unchanged.interval[0] < 0.9 < unchanged.ratio < 1.1 < unchanged.interval[1]
    assert (changed.basis, changed.verdict, slowed.basis, slowed.verdict) == ("measured", "same", "measured", "slower")


@pytest.mark.parametrize("values", [timings(1.3), {"track_count": (100, 105)}, {"track_count": (0, 1)}])
def test_a_gross_change_that_the_footprint_missed_is_still_found(values):
    (outcome,) = run_with_footprints(values, affected=set())
    assert (outcome.basis, outcome.verdict) == ("measured", "slower")


def test_measuring_all_ignores_footprints():
    (outcome,) = run_with_footprints(timings(1.05), affected=set(), measures_all=True)
    assert (outcome.basis, outcome.verdict) == ("measured", "slower")
