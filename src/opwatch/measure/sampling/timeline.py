"""Says what a case was doing at each tick of the time that it was timed in, from both samplers' recordings."""

import os
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from ...contract.messages import Profiled
from .compiled_stacks import AddressSpace, CompiledFrame
from .kernel_sampler import KernelRecording, Sample, State, Switch, ThreadId
from .python_sampler import PythonFrame, PythonRecording
from .readings import SamplerSchedule
from .timed_stacks import timed_part, timed_stacks

# A thread in one of these spins until the others have done their part.
_THREAD_POOLS = ("libgomp", "libomp", "libiomp")
_READINGS_AROUND = 4


class Activity(Enum):
    RUNNING, IN_KERNEL, WAITING = range(3)


class Stack(NamedTuple):
    python: tuple[PythonFrame, ...]
    compiled: tuple[CompiledFrame, ...]
    activity: Activity


class _Tick(NamedTuple):
    time: float
    thread: ThreadId
    activity: Activity
    # In the kernel, that is the thread's next sample, which is most likely of the code that led there.
    sample: Sample | None = None


class Timeline:
    """The calling thread decides when a call ends. So its time counts, and other threads' only while it waits."""

    def __init__(self, pid: int, profiled: Profiled, kernel: KernelRecording, python: PythonRecording) -> None:
        self._main, self._kernel = ThreadId(pid, pid), kernel
        self._windows, self._window_starts = profiled.windows, [start for start, _, _ in profiled.windows]
        processes = {thread.process for thread in kernel.events}
        # A forked process starts with its parent's code.
        self._spaces = {one: AddressSpace([*kernel.mappings[pid], *kernel.mappings[one]]) for one in processes}
        self._python: dict[ThreadId, list[tuple[float, tuple[PythonFrame, ...]]]] = {}
        self._schedule = SamplerSchedule(kernel.python_sampler_threads)
        lag = self._schedule.clock_lag([time for stacks in python.stacks.values() for time, _ in stacks])
        for thread, as_traced in python.stacks.items():
            stacks = [(time + lag, stack) for time, stack in as_traced]
            if thread.python_id == profiled.python_thread and thread.process == pid:
                self._python[self._main] = timed_stacks(stacks, kernel.period)
            elif thread.system_id:
                own_parts = [(time, timed_part(stack) or stack) for time, stack in stacks]
                self._python[ThreadId(thread.process, thread.system_id)] = own_parts
        self._seconds_waited_for_cpu = profiled.seconds_waited_for_cpu

    @property
    def has_python_stacks(self) -> bool:
        return bool(self._python.get(self._main))

    def seconds_by_stack(self) -> dict[Stack, float]:
        seconds = defaultdict[Stack, float](float)
        ticks = sorted(self._deciding_ticks(), key=lambda tick: tick.time)
        compiled = [self._compiled(tick) for tick in ticks]
        for tick, own, reading in zip(ticks, compiled, self._readings_for(ticks, compiled), strict=True):
            python = self._python_at(self._main, reading)
            python += self._python_at(tick.thread, reading) if tick.thread != self._main else ()
            seconds[Stack(python, own, tick.activity)] += self._kernel.period * self._weight(tick.time)
        # A thread that has been woken seems asleep until it gets a CPU, which a timing leaves out too.
        late = self._seconds_waited_for_cpu - self._kernel.seconds_in(self._main, State.WAITING_FOR_CPU)
        waiting = sum(own for stack, own in seconds.items() if stack.activity == Activity.WAITING)
        kept = min(max(1 - late / waiting, 0), 1) if waiting else 1
        return {stack: own * (kept if stack.activity == Activity.WAITING else 1) for stack, own in seconds.items()}

    def _readings_for(self, ticks: Sequence[_Tick], compiled: Sequence[tuple[CompiledFrame, ...]]) -> Iterator[float]:
        """For each tick, when to take its Python stack from.

        On a busy machine, py-spy may get no CPU for milliseconds. A tick in such a gap goes by one nearby that was in
        the same compiled code, and that py-spy did see.
        """
        written = {self._last_ran(reading.taken): reading.written for reading in self._schedule.prompt_readings()}
        taken, reach, chance = sorted(written), self._kernel.period / 2, random.Random(0)
        own_readings = [_nearest_within(reach, taken, tick.time) for tick in ticks]
        likenesses = [_likenesses(tick, own) for tick, own in zip(ticks, compiled, strict=True)]
        seen = defaultdict[object, list[float]](list)
        for reading, own in zip(own_readings, likenesses, strict=True):
            if reading:
                for likeness in own:
                    seen[likeness].append(reading)
        for tick, reading, own in zip(ticks, own_readings, likenesses, strict=True):
            if not reading and (alike := next((seen[likeness] for likeness in own if likeness in seen), None)):
                # The very nearest is at the edge of a call, where a reading is most often of the call beside it.
                reading = chance.choice(_around(tick.time, alike, _READINGS_AROUND))
            yield written[reading] if reading else tick.time

    def _last_ran(self, time: float) -> float:
        """While the calling thread waits for a CPU, which py-spy may have taken, its stack stays as it was."""
        switch = self._switch_before(self._main, time)
        return switch.time if switch and switch.state == State.WAITING_FOR_CPU else time

    def _deciding_ticks(self) -> Iterator[_Tick]:
        period, events, chance = self._kernel.period, self._kernel.events, random.Random(0)
        if not events[self._main]:
            # Without the kernel's sampler, only Python's stacks tell what runs.
            times = _every(period, self._windows[0][0], self._windows[-1][1])
            yield from (_Tick(time, self._main, Activity.RUNNING) for time in times if self._weight(time))
            return
        others = sorted(tick for thread in events if thread != self._main for tick in self._ticks_at_work(thread))
        times_of_others = [tick.time for tick in others]
        for tick in (*self._ticks_at_work(self._main), *self._ticks_asleep()):
            if not self._weight(tick.time):
                continue
            if tick.activity != Activity.WAITING and not self._is_in_thread_pool(tick):
                yield tick
                continue
            near = others[
                bisect_left(times_of_others, tick.time - period) : bisect_right(times_of_others, tick.time + period)
            ]
            if working := [one for one in near if not self._is_in_thread_pool(one)]:
                yield chance.choice(working)._replace(time=tick.time)
            elif not any(self._state_at(thread, tick.time) == State.WAITING_FOR_CPU for thread in events):
                yield tick

    def _ticks_at_work(self, thread: ThreadId) -> Iterator[_Tick]:
        """The kernel gives no sample of itself, so each period on a CPU that has none was spent there."""
        running: list[tuple[float, float]] = []
        since = None
        for event in self._kernel.events[thread]:
            running += [] if since is None else [(since, event.time)]
            since = None if isinstance(event, Switch) and event.state != State.RUNNING else event.time
            if isinstance(event, Sample):
                yield from (_Tick(time, thread, Activity.IN_KERNEL, event) for time in self._unsampled(running))
                yield _Tick(event.time, thread, Activity.RUNNING, event)
                running = []
        yield from (_Tick(time, thread, Activity.IN_KERNEL) for time in self._unsampled(running))

    def _unsampled(self, running: Sequence[tuple[float, float]]) -> Iterator[float]:
        """The times in these spans at which a sample was due, short of the one at their end."""
        period = self._kernel.period
        if not running or any(running[0][0] <= loss <= running[-1][1] + period for loss in self._kernel.losses):
            return
        missed, due = round(sum(end - start for start, end in running) / period) - 1, period
        for start, end in running:
            while missed > 0 and due < end - start:
                yield start + due
                missed, due = missed - 1, due + period
            due -= end - start

    def _ticks_asleep(self) -> Iterator[_Tick]:
        for event, following in pairwise(self._kernel.events[self._main]):
            if isinstance(event, Switch) and event.state == State.ASLEEP:
                times = _every(self._kernel.period, event.time, following.time)
                yield from (_Tick(time, self._main, Activity.WAITING) for time in times)

    def _state_at(self, thread: ThreadId, time: float) -> State:
        return switch.state if (switch := self._switch_before(thread, time)) else State.RUNNING

    def _switch_before(self, thread: ThreadId, time: float) -> Switch | None:
        """None if the thread has given a sample since."""
        events = self._kernel.events[thread]
        position = bisect_right(events, time, key=lambda event: event.time)
        last = events[position - 1] if position else None
        return last if isinstance(last, Switch) else None

    def _compiled(self, tick: _Tick) -> tuple[CompiledFrame, ...]:
        return self._spaces[tick.thread.process].stack_of(tick.sample) if tick.sample else ()

    def _is_in_thread_pool(self, tick: _Tick) -> bool:
        innermost = self._compiled(tick._replace(sample=tick.sample and tick.sample._replace(stack=None)))
        return any(os.path.basename(frame.path).startswith(_THREAD_POOLS) for frame in innermost)

    def _python_at(self, thread: ThreadId, time: float) -> tuple[PythonFrame, ...]:
        stacks = self._python.get(thread)
        return stacks[max(0, bisect_right(stacks, time, key=lambda one: one[0]) - 1)][1] if stacks else ()

    def _weight(self, time: float) -> float:
        """It is 0 while the case's clock stands still."""
        position = bisect_right(self._window_starts, time) - 1
        return self._windows[position][2] if position >= 0 and time < self._windows[position][1] else 0.0


def _likenesses(tick: _Tick, compiled: tuple[CompiledFrame, ...]) -> list[object]:
    """What a tick may have in common with another, the most telling first."""
    functions = tuple((frame.path, frame.symbol) for frame in compiled)
    return [(tick.activity == Activity.WAITING, tick.thread, own) for own in dict.fromkeys([functions, functions[:1]])]


def _around(time: float, times: Sequence[float], count: int) -> Sequence[float]:
    """That many on each side."""
    position = bisect_left(times, time)
    return times[max(position - count, 0) : position + count]


def _nearest_within(reach: float, times: Sequence[float], time: float) -> float | None:
    near = [one for one in _around(time, times, 1) if abs(one - time) <= reach]
    return min(near, key=lambda one: abs(one - time), default=None)


def _every(period: float, start: float, end: float) -> Iterator[float]:
    """On one grid for all spans, so that short ones get their share too."""
    return (period * count for count in range(int(start / period) + 1, int(end / period) + 1))
