"""What lets a comparison end soon, and what it says meanwhile, on a simulated pair of workers."""

import itertools
import math
import random

import pytest
from scipy import stats
from simulation.comparisons import run, simulated, timings
from simulation.pair import Noise
from simulation.projects import FIRST_CALL

from opwatch.measure.comparison import compare
from opwatch.model.comparison import FALSE_ALARM_RATE, Plan
from opwatch.model.selection import Selection
from opwatch.model.verdict import LEVEL


def with_first_call(head, **plan):
    values = {**timings(1.05), "track_first": (1, head)}
    return run(values, benchmarks=[FIRST_CALL, "time_000"], postponed_metrics=("first_call",), **plan)


@pytest.mark.parametrize(
    ("ratio", "factor", "rounds", "parents"),
    [(28, 1.03, 4, 4), (1 / 28, 1.03, 4, 4), (2, 1.03, 4, 4), (1.2, 1.03, 5, 4), (1.05, 1.03, 5, 5)],
)
def test_a_larger_change_needs_fewer_rounds_and_fewer_imports(ratio, factor, rounds, parents):
    pair = simulated(timings(ratio))
    (found,) = compare(pair, Selection(), Plan(factor, seed=0)).findings
    assert found.verdict == ("slower" if ratio > 1 else "faster" if ratio < 1 else "same")
    assert (found.rounds, pair.parents_started) == (rounds, parents)


@pytest.mark.parametrize("ratio", [2, 4])
def test_a_large_slowdown_is_confirmed_soon_on_a_very_noisy_machine(ratio):
    found = [run(timings(ratio), Noise(children=0.2), seed).findings[0] for seed in range(50)]
    assert {one.verdict for one in found} == {"slower"}
    assert sum(one.rounds <= 7 for one in found) >= 40


@pytest.mark.parametrize("ratio", [1.12, 1.6, 28, 0.85])
def test_intervals_hold_their_level_where_rounds_share_parents(ratio):
    found = [run(timings(ratio), Noise(parents=0.016), seed).findings[0].estimate for seed in range(100)]
    assert sum(one.low <= ratio <= one.high for one in found) >= LEVEL * len(found)


# The first is the heaviest tail that the method allows. The others are beyond it.
WILD = {
    "laplace": lambda chance: chance.choice([-1, 1]) * chance.expovariate(2),
    "stalls": lambda chance: math.log(30) * ((chance.random() < 0.1) - (chance.random() < 0.1)) + chance.gauss(0, 0.02),
    "cauchy": lambda chance: max(-9, min(9, 0.1 * math.tan(math.pi * (chance.random() - 0.5)))),
}


@pytest.mark.parametrize("kind", WILD)
def test_identical_code_with_wild_rounds_keeps_the_bound_on_false_alarms(kind):
    chance, runs = random.Random(0), 600
    values = {"time_wild": (1, lambda: math.exp(WILD[kind](chance)))}
    alarms = sum(run(values, seed=seed, max_rounds=7).findings[0].verdict == "slower" for seed in range(runs))
    assert alarms <= FALSE_ALARM_RATE * runs


def test_parents_far_more_biased_than_assumed_are_not_trusted_alone():
    runs = [run(timings(1), Noise(parents=0.05), seed, max_rounds=7) for seed in range(300)]
    alarms = sum(one.findings[0].verdict == "slower" for one in runs)
    assert stats.binomtest(alarms, len(runs), FALSE_ALARM_RATE, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("speeds", [1.25, 1.6, 3, 30])
def test_code_that_picks_a_speed_as_it_is_imported_keeps_the_bound_on_false_alarms(speeds):
    def verdict(seed):
        def picked(side):
            return lambda: random.Random(f"{seed} {side} {pair.parents_started}").choice([1, speeds])

        pair = simulated({"time_picky": (picked("base"), picked("head"))}, seed=seed)
        return compare(pair, Selection(), Plan(seed=seed, max_rounds=7)).findings[0].verdict

    assert sum(verdict(seed) == "slower" for seed in range(600)) <= FALSE_ALARM_RATE * 600


def test_three_rounds_confirm_no_change_however_large():
    ratios = iter([1000, 1000, 1000, *[1] * 40])
    assert run({"time_lucky": (1, lambda: next(ratios))}).findings[0].verdict != "slower"


def test_giving_up_on_small_changes_never_leaves_one_that_the_interval_shows():
    found = run(timings(*[1.06] * 50), Noise(turns=0.025), leaves_small_changes=True).findings
    assert not [one for one in found if one.verdict == "unsure" and one.estimate.change(1.03)]


def test_a_postponed_case_gets_no_round_before_the_main_verdict():
    finished, finished_at_first_call = [], []

    def head():
        finished_at_first_call.append(list(finished))
        return 1

    with_first_call(head, on_finished=lambda part: finished.extend(one.verdict for one in part.findings))
    assert finished_at_first_call[0] == ["slower"]


def test_a_noisy_postponed_case_is_given_up_soon_unless_it_looks_slower():
    noise = iter([0.3, 3, 1] * 20)
    assert with_first_call(lambda: next(noise)).findings[0].rounds < 34
    slower = with_first_call(lambda: 4 * next(noise)).findings[0]
    assert slower.verdict == "slower" or slower.rounds > 28


def test_a_first_call_does_not_pass_a_run_whose_timing_is_unsure():
    noise = itertools.cycle([0.8, 1.25])
    values = {"time_000": (1, lambda: next(noise)), "track_first": (1, 1)}
    comparison = run(values, benchmarks=[FIRST_CALL, "time_000"], postponed_metrics=("first_call",))
    assert [one.verdict for one in comparison.findings] == ["unsure", "same"]
    assert (comparison.exit_code(), comparison.exit_code(allow_incomplete=True)) == (2, 0)


def test_an_ample_time_budget_costs_no_more_imports():
    pairs = [simulated(timings(1.1, 1, 1)) for _ in range(2)]
    for pair, seconds in zip(pairs, (math.inf, 1000), strict=True):
        compare(pair, Selection(), Plan(deadline=pair.now() + seconds, seed=0))
    assert pairs[0].parents_started == pairs[1].parents_started


def test_the_ratio_is_shown_as_it_narrows_and_the_verdict_when_it_is_known(capsys):
    run(timings(28), announces=True)
    first, *_, last = capsys.readouterr().err.splitlines()
    assert first.startswith("so far: ratio 2") and first.endswith("after 1 round, time_000")
    assert last.startswith("slower: ratio 2") and last.endswith(") after 4 rounds, time_000")


def test_a_large_run_announces_only_its_first_slowdowns(capsys):
    run(timings(*[2] * 8, *[1] * 8), announces=True)
    assert [line.split(":")[0] for line in capsys.readouterr().err.splitlines()] == ["slower"] * 5
