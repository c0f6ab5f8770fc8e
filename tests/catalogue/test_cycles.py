"""A sample of a user's function holds a whole cycle of its calls, and noise makes no cycle."""

import random

import pytest
from support import SUITE, host_build, run_in


def cycles_of(*series):
    code = f"import json; from benchmarks._work.cycles import cycle_of; print([cycle_of(one) for one in {series}])"
    return run_in(host_build("numpy"), code, cwd=SUITE.parent)


def noisy(times, seed):
    """With jitter, a few short stalls, and a slow stretch of the machine."""
    draw = random.Random(seed)
    start = draw.randrange(len(times))
    return [
        round(one * (1 + draw.expovariate(30)) * (1.3 if start < at < start + 60 else 1) + (draw.random() < 0.01), 3)
        for at, one in enumerate(times)
    ]


@pytest.mark.parametrize(("period", "slow"), [(2, 1.5), (3, 1.4), (10, 20), (16, 3), (50, 100)])
def test_a_regular_cost_gives_its_period(period, slow):
    times = [slow if at % period == 1 else 1 for at in range(200)]
    assert cycles_of(*(noisy(times, seed) for seed in range(10))) == [period] * 10


def test_a_faint_regular_cost_shows_among_calls_of_two_speeds():
    draws = map(random.Random, range(10))
    series = ([1 + 0.9 * (draw.random() < 0.35) + 0.3 * (at % 4 == 0) for at in range(200)] for draw in draws)
    assert sum(cycle % 4 == 0 for cycle in cycles_of(*series)) >= 8


def test_noise_and_a_warm_up_give_no_cycle():
    assert set(cycles_of(*(noisy([30, 10, *[1] * 198], seed) for seed in range(30)))) == {1}


def test_a_machine_whose_speed_wanders_gives_no_cycle():
    def wandering(seed):
        draw, speeds = random.Random(seed), []
        while len(speeds) < 200:
            speeds += [draw.choice([0.7, 1, 1, 1, 1, 1.1])] * draw.randrange(3, 20)
        return [round(one * (1 + draw.expovariate(30)), 3) for one in speeds[:200]]

    assert cycles_of(*map(wandering, range(40))).count(1) >= 36


def test_an_irregular_cost_gives_a_cycle_that_holds_several():
    places = random.Random(0).sample(range(1, 200), 10)
    assert cycles_of([30 if at in places else 1 for at in range(200)]) == [100]


def test_one_cycle_gets_past_a_lasting_change():
    assert cycles_of([1] * 60 + [30] * 70, [1] * 180 + [30] * 20) == [70, 180]


@pytest.mark.parametrize(
    ("seconds", "found", "cycle"),
    [
        # Noise gave a quick side a long cycle, which would take this one 43 s.
        ([0.04], [(1077, 2e-6), (1, 0.04)], 1),
        ([0.04], [(1077, 2e-6), (16, 0.05)], 16),
        ([2e-6], [(1077, 2e-6), (1, 0.04)], 1077),
        # Far slower, but the cycle costs little.
        ([0.001], [(100, 2e-6)], 100),
        # A long cycle, on a side that is not far slower.
        ([0.3], [(50, 0.1), (1, 0.3)], 50),
        # The first calls are the ones that pay the cost.
        ([2, 2, 0.01], [(100, 0.05)], 100),
    ],
)
def test_only_a_far_slower_side_does_without_the_others_long_cycle(seconds, found, cycle):
    code = f"""
        import itertools
        from benchmarks._work.cycles import CycleClock
        clock, times = CycleClock(lambda: None, is_asynchronous=False), itertools.cycle({seconds})
        clock._time_batch = lambda call: next(times)
        clock.choose_cycle(None, {found})
        print(clock.cycle)
    """
    assert run_in(host_build("numpy"), code, cwd=SUITE.parent) == cycle
