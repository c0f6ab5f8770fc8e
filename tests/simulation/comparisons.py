"""Comparisons of given values, by the real schedule."""

import random
from pathlib import Path

from opwatch.measure.comparison import compare
from opwatch.model.comparison import Plan
from opwatch.model.selection import Selection

from .pair import Noise, SimulatedPair, VirtualClock
from .projects import MILLISECOND, suite_of

QUIET = Noise()


def simulated(values, noise=QUIET, seed=0, benchmarks=None):
    """`values` is {case name: (base, head)}. Either may be a function, which is called for each round."""

    def true_value(side, case):
        value = values[case.name][side]
        return value() if callable(value) else value

    suite = suite_of(Path(), *(benchmarks or values))
    return SimulatedPair(("base", "head"), suite, true_value, noise, VirtualClock(), random.Random(seed))


def run(values, noise=QUIET, seed=0, benchmarks=None, on_finished=None, **plan):
    return compare(simulated(values, noise, seed, benchmarks), Selection(), Plan(seed=seed, **plan), on_finished)


def timings(*ratios):
    return {f"time_{index:03}": (MILLISECOND, MILLISECOND * ratio) for index, ratio in enumerate(ratios)}
