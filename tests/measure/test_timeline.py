"""What a case's threads were doing, from made-up recordings."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.contract.messages import Profiled
from opwatch.measure.sampling.kernel_sampler import KernelRecording, Sample, State, Switch, ThreadId
from opwatch.measure.sampling.python_sampler import PythonRecording
from opwatch.measure.sampling.spans import covers, merged, owners_at, seconds_within
from opwatch.measure.sampling.timeline import Activity, Timeline

PID, CALLS, MICROSECOND = 7, 500, 1e-6
MAIN, PERIOD, OWN_WORK, START = ThreadId(PID, PID), 40 * MICROSECOND, 200 * MICROSECOND, 1.0


class Recorded:
    """Each call starts a thread, waits for it, and then works itself."""

    def __init__(self, life, queued=0, woken_for=0):
        self.kernel, now = KernelRecording(PERIOD), START
        for call in range(CALLS):
            helper = ThreadId(PID, 100 + call)
            self.kernel.events[helper].append(Switch(now, State.WAITING_FOR_CPU))
            ended = self.run(helper, now + queued * MICROSECOND, life * MICROSECOND)
            now = self.run(MAIN, ended + woken_for * MICROSECOND, OWN_WORK + call % 7 * MICROSECOND)
        self.kernel.events[MAIN].insert(0, Switch(START, State.ASLEEP))
        self.profiled = Profiled(CALLS, [(START, now, 1.0)], 0, CALLS * woken_for * MICROSECOND, [])

    def run(self, thread, start, seconds):
        samples = [Sample(start + PERIOD * (count + 0.99), 0, None) for count in range(int(seconds / PERIOD))]
        self.kernel.events[thread] += [Switch(start, State.RUNNING), *samples, Switch(start + seconds, State.ASLEEP)]
        return start + seconds

    def timeline(self):
        return Timeline(PID, self.profiled, self.kernel, PythonRecording())

    def microseconds_a_call(self):
        by_activity = Counter()
        for stack, seconds in self.timeline().seconds_by_stack().items():
            by_activity[stack.activity] += seconds / CALLS / MICROSECOND
        return by_activity[Activity.RUNNING], by_activity[Activity.WAITING]


@pytest.mark.parametrize("life", [85, 100, 115])
def test_brief_threads_with_as_many_samples_count_for_as_long_as_each_ran(life):
    assert Recorded(life, queued=60, woken_for=60).microseconds_a_call() == pytest.approx((200 + life, 0), abs=3)


@pytest.mark.parametrize("queued", [0, 4000])
def test_brief_threads_are_noticed_however_long_they_wait_for_a_cpu(queued):
    assert Recorded(30, queued).timeline().brief_threads_share == pytest.approx(30 / 233, abs=0.01)


def test_being_held_up_before_the_first_call_does_not_turn_into_waiting():
    recorded = Recorded(100, woken_for=60)
    recorded.kernel.events[MAIN][:0] = [Switch(START - 0.03, State.WAITING_FOR_CPU), Switch(START, State.RUNNING)]
    assert recorded.microseconds_a_call() == pytest.approx((300, 0), abs=3)


def test_lost_records_change_neither_the_shares_nor_the_time_of_a_call():
    recorded = Recorded(100)
    asleep = [one.time for one in recorded.kernel.events[MAIN] if getattr(one, "state", None) == State.ASLEEP]
    recorded.kernel.losses.append((since := asleep[100], until := asleep[300]))
    for events in recorded.kernel.events.values():
        events[:] = [event for event in events if not since < event.time < until]
    assert recorded.microseconds_a_call() == pytest.approx((300, 0), abs=3)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted).map(tuple)), st.integers(0, 30))
def test_spans_agree_with_counting_each_moment(spans, since):
    owners = [[owner for owner, (start, end) in enumerate(spans) if start <= time < end] for time in range(30)]
    assert list(map(sorted, owners_at(range(30), zip(spans, range(len(spans)), strict=True)))) == owners
    assert [covers(merged(spans), time) for time in range(30)] == list(map(bool, owners))
    assert seconds_within(merged(spans), since, 30) == sum(map(bool, owners[since:]))
