"""The statistics, on seeded simulations of a noisy machine."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from opwatch.model.comparison import FALSE_ALARM_RATE
from opwatch.model.verdict import LEVEL
from opwatch.stats.estimators import estimate, median_and_error, turn_log_ratios
from opwatch.stats.sequential import SequentialTest, begin_confirming

TURNS = 12


def normal(rng):
    return rng.normal(0, 0.03, 2 * TURNS)


NOISE = {
    "normal": normal,
    "drift": lambda rng: normal(rng) + np.linspace(0, rng.uniform(0, 0.3), 2 * TURNS),
    "bursts": lambda rng: normal(rng) + 0.7 * (abs(np.arange(2 * TURNS) - rng.uniform(-20, 44)) < rng.uniform(0, 8)),
    "heavy tails": lambda rng: 0.02 * np.abs(rng.standard_t(1.5, 2 * TURNS)),
    "process bias": lambda rng: normal(rng) + np.tile(0.005 * rng.standard_t(3, 2), TURNS),
}


def one_pair(rng, noise, ratio):
    """Who goes first is drawn, and the turns see the same machine one after the other."""
    seconds = np.exp(noise(rng))
    sign = rng.choice([1, -1])
    return median_and_error(sign * turn_log_ratios(seconds[0::2], seconds[1::2] * ratio**sign))


def run(draws, factor=1.03):
    cases = [(SequentialTest(factor), draw) for draw in draws]
    for confirming in (False, True):
        if confirming:
            begin_confirming([test for test, _ in cases], FALSE_ALARM_RATE)
        for test, draw in cases:
            while test.wants_round:
                test.add(*draw())
    return [test for test, _ in cases]


@pytest.mark.parametrize("kind", NOISE)
def test_slowdowns_are_found_and_intervals_hold_their_level(kind):
    rng = np.random.default_rng(1)
    ratios = [1.05] * 10 + [1.0] * 30
    outcomes = []
    for _ in range(12):
        draws = [lambda ratio=ratio: one_pair(rng, NOISE[kind], ratio) for ratio in ratios]
        outcomes += zip(ratios, run(draws), strict=True)
    assert np.mean([e.verdict == "slower" for ratio, e in outcomes if ratio > 1]) >= 0.95
    assert {e.verdict for ratio, e in outcomes if ratio == 1} <= {"same", "unsure"}
    assert np.mean([e.verdict == "unsure" for _, e in outcomes]) < 0.03
    assert np.mean([e.estimate.low <= ratio <= e.estimate.high for ratio, e in outcomes]) >= LEVEL


@pytest.mark.parametrize(("cases", "runs"), [(1, 1500), (30, 100)])
@pytest.mark.parametrize("degrees", [2, 100])
def test_a_whole_run_rarely_fails_even_where_the_factor_is_no_help(cases, runs, degrees):
    rng = np.random.default_rng(2)
    draws = [lambda: (0.2 * rng.standard_t(degrees), 0.0)] * cases
    failures = sum(any(e.verdict == "slower" for e in run(draws, factor=1.0001)) for _ in range(runs))
    assert stats.binomtest(failures, runs, FALSE_ALARM_RATE, alternative="greater").pvalue > 0.01


def test_a_fluke_in_the_screen_is_no_alarm():
    rounds = iter([0.5, 0.501, 0.499, 0.5, *[0.001, -0.001] * 14])
    (test,) = run([lambda: (next(rounds), 0.0)])
    assert test.verdict != "slower"


def test_giving_up_never_says_same():
    test = SequentialTest(1.03)
    test.add(0.0, 0.0)
    test.add(0.0, 0.0)
    test.give_up()
    assert (test.verdict, test.estimate.ratio) == ("unsure", 1)


@given(st.integers(2, 30), st.floats(-0.05, 0.05), st.floats(-1, 1))
def test_steady_drift_cancels(turns, drift, log_ratio):
    seconds = np.exp(drift * np.arange(2 * turns))
    found, _ = median_and_error(turn_log_ratios(seconds[0::2], seconds[1::2] * math.exp(log_ratio)))
    assert found == pytest.approx(log_ratio, abs=1e-9)


@pytest.mark.parametrize("count", [3, 6, 14, 28])
def test_the_interval_is_scipys(count):
    values = np.random.default_rng(count).normal(0, 0.1, count)
    cut = (count // 7 + 0.01) / count
    centre = stats.trim_mean(values, cut)
    found = estimate(values, 0.05)
    assert math.log(found.ratio) == pytest.approx(centre)
    if count < 7:
        expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
        assert (math.log(found.low), math.log(found.high)) == pytest.approx(tuple(expected))
    else:
        expected = stats.mstats.trimmed_mean_ci(values, (cut, cut), alpha=0.05)
        assert math.log(found.high) - centre == pytest.approx(expected[1] - centre, rel=0.05)


@given(st.lists(st.floats(-0.2, 0.2), min_size=34, max_size=34), st.floats(-0.3, 0.3), st.floats(0, 1))
def test_verdicts_mean_what_they_say_and_mirror_when_sides_swap(noise, shift, scale):
    forward, backward = (iter([sign * (shift + scale**3 * value) for value in noise]) for sign in (1, -1))
    (one,), (other,) = run([lambda: (next(forward), 0.01)]), run([lambda: (next(backward), 0.01)])
    assert other.verdict == {"slower": "faster", "faster": "slower"}.get(one.verdict, one.verdict)
    assert one.estimate.low <= one.estimate.ratio <= one.estimate.high
    assert (one.verdict == "slower") == (one.estimate.low > 1 and one.estimate.ratio > 1.03)
    if one.verdict == "same":
        assert 1 / 1.045 < one.estimate.low <= one.estimate.high < 1.045


def after_brief_looks(ratios):
    test = SequentialTest(1.03)
    for ratio in ratios:
        test.add(math.log(ratio), 0.02)
        if test.accept_brief_look():
            break
    return test


@pytest.mark.parametrize("wild", [0.5, 1.6, 3])
def test_two_rounds_outvote_a_wild_brief_look_and_the_interval_shows_it(wild):
    test = after_brief_looks([wild, 1.01, 1.01])
    assert (test.verdict, test.estimate.ratio) == ("same", pytest.approx(1.01))
    assert test.estimate.low < min(wild, 1) and test.estimate.high > max(wild, 1.01)


def test_one_value_of_each_side_gives_an_interval_that_allows_for_its_noise():
    def holds_1(log_ratio):
        test = SequentialTest(1.03)
        test.add(log_ratio, None)
        return test.rough_estimate().low < 1 < test.rough_estimate().high

    assert np.mean([holds_1(one) for one in np.random.default_rng(0).normal(0, 0.12, 200)]) >= LEVEL


@given(st.floats(1.11, 100), st.floats(1.11, 100), st.floats(1, 100))
def test_a_gross_slowdown_that_two_rounds_show_is_not_settled_by_brief_looks(first, second, third):
    assert after_brief_looks([first, second, third]).verdict is None


@pytest.mark.parametrize("ratio", [1.04, 2])
def test_an_interval_that_is_narrowed_to_a_precision_still_holds_the_truth(ratio):
    rng, tests = np.random.default_rng(0), [SequentialTest(1.03, precision=1.05) for _ in range(600)]
    for test in tests:
        begin_confirming([test], FALSE_ALARM_RATE)
        while test.wants_round:
            test.add(math.log(ratio) + rng.normal(0, 0.1), 0.02)
    assert all(test.estimate.high / test.estimate.ratio <= 1.05 for test in tests)
    assert np.mean([test.estimate.low <= ratio <= test.estimate.high for test in tests]) >= LEVEL
    assert all(test.verdict == test.estimate.change(1.03) for test in tests if test.verdict.is_change)
    assert {test.verdict for test in tests} == {"slower"} or ratio < 2


def test_a_change_that_lacks_only_precision_keeps_its_verdict_when_time_runs_out():
    test = SequentialTest(1.03, precision=1.05)
    begin_confirming([test], FALSE_ALARM_RATE)
    for log_ratio in (1.0, 1.1, 0.9, 1.05):
        test.add(log_ratio, 0.02)
    assert test.verdict is None
    test.give_up()
    assert test.verdict == "slower"
