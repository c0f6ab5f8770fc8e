"""py-spy's clock, readings and stacks, from made-up recordings."""

import random

import pytest

from opwatch.measure.sampling.kernel_sampler import State, Switch, ThreadId
from opwatch.measure.sampling.python_sampler import PythonFrame
from opwatch.measure.sampling.readings import SamplerSchedule
from opwatch.measure.sampling.timed_stacks import timed_stacks

READING, WRITING = 250e-6, 50e-6


def running(*spans):
    switches = [Switch(0.0, State.ASLEEP)]
    for start, end in spans:
        switches += [Switch(start, State.RUNNING), Switch(end, State.ASLEEP)]
    return switches


def schedule_of(reads, writes):
    return SamplerSchedule({ThreadId(7, 7): running(*writes), ThreadId(7, 8): running(*reads), ThreadId(7, 9): []})


def at_random(chance):
    starts = [1.0]
    for _ in range(1000):
        starts.append(starts[-1] + READING + WRITING + chance.expovariate(5000))
    return [(one, one + READING) for one in starts], [(one + READING, one + READING + WRITING) for one in starts]


@pytest.mark.parametrize("seed", range(20))
def test_a_clock_that_is_milliseconds_early_is_set_right(seed):
    chance = random.Random(seed)
    reads, writes = at_random(chance)
    lag = chance.uniform(0, 0.02)
    stamps = sorted(chance.uniform(*write) for write in chance.sample(writes, 50))
    assert lag - WRITING < schedule_of(reads, writes).clock_lag([one - lag for one in stamps]) <= lag
    # A few changes may fit too early by chance, but never too late.
    assert schedule_of(reads, writes).clock_lag([one - lag for one in stamps[::20]]) <= lag


def test_the_clock_is_left_alone_without_a_whole_schedule():
    reads, writes = at_random(random.Random(0))
    stamps = [start + WRITING / 2 for start, _ in writes[::10]]
    assert schedule_of(reads, writes[:400] + writes[600:]).clock_lag(stamps) == 0
    assert SamplerSchedule({}).clock_lag(stamps) == 0


def test_a_reading_that_was_written_late_is_left_out():
    reads = [(1.0, 1.0 + READING), (2.0, 2.0 + READING)]
    writes = [(1.005, 1.005 + WRITING), (2.0 + READING, 2.0 + READING + WRITING)]
    (reading,) = schedule_of(reads, writes).prompt_readings()
    assert reads[1][0] < reading.taken < reads[1][1]
    assert reading.written == writes[1][1]


@pytest.mark.parametrize(
    ("seconds", "repeats", "kept"),
    [(3e-4, 1, ["work"]), (0.1, 1, ["first", "work"]), (3e-4, 2, ["first", "work", "first", "work"])],
)
def test_a_stack_that_is_seen_once_just_as_the_clock_starts_is_left_out(seconds, repeats, kept):
    def stack(*names):
        return tuple(PythonFrame(name, "case.py", 1) for name in ("call_profiled", *names))

    call = [(0, stack("run_untimed", "load")), (0.5, stack("first")), (0.5 + seconds, stack("work"))]
    changes = [(start + time, own) for start in range(repeats) for time, own in call]
    assert [own[-1].name for _, own in timed_stacks(changes, period=2e-4)] == kept
