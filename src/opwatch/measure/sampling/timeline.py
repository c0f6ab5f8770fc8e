"""Says what a case was doing at each tick of the time that it was timed in, from both samplers' recordings."""

import os
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from ...contract.messages import Profiled
from .compiled_stacks import AddressSpace, CompiledFrame
from .kernel_sampler import KernelRecording, Sample, State, Switch, ThreadId
from .python_sampler import PythonFrame, PythonRecording
from .readings import SamplerSchedule
from .spans import Span, covers, merged, owners_at, seconds_of, seconds_within, spans_in
from .timed_stacks import timed_part, timed_stacks

# A thread in one of these spins until the others have done their part.
_THREAD_POOLS = ("libgomp", "libomp", "libiomp")
_READINGS_AROUND, _BRIEF_PERIODS = 4, 3
_TIME = attrgetter("time")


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
        self._extent = (self._windows[0][0], self._windows[-1][1]) if self._windows else (0.0, 0.0)
        self._losses = merged(kernel.losses)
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

    @property
    def brief_threads_share(self) -> float:
        """Of the time on a CPU. A new thread gives its first sample only after a whole period."""
        lives = [self._seconds_in(State.RUNNING, thread) for thread in self._kernel.events]
        brief = sum(seconds for seconds in lives if seconds < _BRIEF_PERIODS * self._kernel.period)
        return brief and brief / sum(lives)

    def seconds_by_stack(self) -> dict[Stack, float]:
        seconds = defaultdict[Stack, float](float)
        ticks = list(self._deciding_ticks())
        compiled = [self._compiled(tick) for tick in ticks]
        for tick, own, reading in zip(ticks, compiled, self._readings_for(ticks, compiled), strict=True):
            python = self._python_at(self._main, reading)
            python += self._python_at(tick.thread, reading) if tick.thread != self._main else ()
            seconds[Stack(python, own, tick.activity)] += self._kernel.period * self._weight(tick.time)
        # What was recorded stands for what was lost.
        windows = [(start, end) for start, end, _ in self._windows]
        lost = sum(seconds_within(self._losses, *window) for window in windows)
        stretch = seconds_of(windows) / (seconds_of(windows) - lost) if seconds else 1
        # A thread that has been woken seems asleep until it gets a CPU, which a timing leaves out too.
        late = self._seconds_waited_for_cpu - self._seconds_in(State.WAITING_FOR_CPU, self._main)
        waiting = stretch * sum(own for stack, own in seconds.items() if stack.activity == Activity.WAITING)
        kept = min(max(1 - late / waiting, 0), 1) if waiting else 1
        return {one: own * stretch * (kept if one.activity == Activity.WAITING else 1) for one, own in seconds.items()}

    def _seconds_in(self, state: State, thread: ThreadId) -> float:
        """From the first call to the last."""
        return seconds_within(spans_in(state, self._kernel.events[thread]), *self._extent)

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
        events = self._kernel.events[self._main]
        position = bisect_right(events, time, key=_TIME)
        last = events[position - 1] if position else None
        return last.time if isinstance(last, Switch) and last.state == State.WAITING_FOR_CPU else time

    def _deciding_ticks(self) -> Iterator[_Tick]:
        """In order."""
        events, chance = self._kernel.events, random.Random(0)
        if not events[self._main]:
            # Without the kernel's sampler, only Python's stacks tell what runs.
            times = _every(self._kernel.period, *self._extent)
            yield from (_Tick(time, self._main, Activity.RUNNING) for time in times if self._weight(time))
            return
        ticks = [tick for tick in (*self._ticks_at_work(self._main), *self._ticks_asleep()) if self._weight(tick.time)]
        ticks.sort(key=_TIME)
        others = {thread: list(self._ticks_at_work(thread)) for thread in events if thread != self._main}
        runs = ((span, own) for thread, own in others.items() for span in spans_in(State.RUNNING, events[thread]))
        held_up = merged(span for own in events.values() for span in spans_in(State.WAITING_FOR_CPU, own))
        on_timer = self._sleeps_on_timer()
        for tick, running in zip(ticks, owners_at(map(_TIME, ticks), runs), strict=True):
            if covers(on_timer, tick.time) or not (tick.activity == Activity.WAITING or self._is_in_thread_pool(tick)):
                yield tick
                continue
            # The switches say how long a thread ran. Its samples would round a brief one to whole periods.
            nearest = (_nearest_tick(own, tick.time) for own in running if own)
            if working := [one for one in nearest if not self._is_in_thread_pool(one)]:
                yield chance.choice(working)._replace(time=tick.time)
            elif not covers(held_up, tick.time):
                yield tick

    def _ticks_at_work(self, thread: ThreadId) -> Iterator[_Tick]:
        """The kernel gives no sample of itself, so each period on a CPU that has none was spent there."""
        running: list[Span] = []
        since = None
        for event in self._kernel.events[thread]:
            running += [] if since is None else [(since, event.time)]
            since = None if isinstance(event, Switch) and event.state != State.RUNNING else event.time
            if isinstance(event, Sample):
                yield from (_Tick(time, thread, Activity.IN_KERNEL, event) for time in self._unsampled(running))
                yield _Tick(event.time, thread, Activity.RUNNING, event)
                running = []
        yield from (_Tick(time, thread, Activity.IN_KERNEL) for time in self._unsampled(running))

    def _unsampled(self, running: Sequence[Span]) -> Iterator[float]:
        """The times in these spans at which a sample was due, short of the one at their end."""
        period = self._kernel.period
        if not running or seconds_within(self._losses, running[0][0], running[-1][1]):
            return
        missed, due = round(seconds_of(running) / period) - 1, period
        for start, end in running:
            while missed > 0 and due < end - start:
                yield start + due
                missed, due = missed - 1, due + period
            due -= end - start

    def _ticks_asleep(self) -> Iterator[_Tick]:
        for span in spans_in(State.ASLEEP, self._kernel.events[self._main]):
            yield from (_Tick(time, self._main, Activity.WAITING) for time in _every(self._kernel.period, *span))

    def _sleeps_on_timer(self) -> list[Span]:
        """Those last as long whatever other threads do meanwhile."""
        looks, sleeps = self._kernel.timer_sleeps, spans_in(State.ASLEEP, self._kernel.events[self._main])
        around = owners_at((before for before, _ in looks), zip(sleeps, sleeps, strict=True))
        return merged(sleep for (_, after), own in zip(looks, around, strict=True) for sleep in own if after < sleep[1])

    def _compiled(self, tick: _Tick) -> tuple[CompiledFrame, ...]:
        return self._spaces[tick.thread.process].stack_of(tick.sample) if tick.sample else ()

    def _is_in_thread_pool(self, tick: _Tick) -> bool:
        innermost = self._compiled(tick._replace(sample=tick.sample and tick.sample._replace(stack=None)))
        return any(os.path.basename(frame.path).startswith(_THREAD_POOLS) for frame in innermost)

    def _python_at(self, thread: ThreadId, time: float) -> tuple[PythonFrame, ...]:
        stacks = self._python.get(thread)
        return stacks[max(0, bisect_right(stacks, time, key=lambda one: one[0]) - 1)][1] if stacks else ()

    def _weight(self, time: float) -> float:
        """It is 0 while the case's clock stands still, and where a thread's state may be out of date."""
        if covers(self._losses, time):
            return 0.0
        position = bisect_right(self._window_starts, time) - 1
        return self._windows[position][2] if position >= 0 and time < self._windows[position][1] else 0.0


def _likenesses(tick: _Tick, compiled: tuple[CompiledFrame, ...]) -> list[object]:
    """What a tick may have in common with another, the most telling first."""
    functions = tuple((frame.path, frame.symbol) for frame in compiled)
    return [(tick.activity == Activity.WAITING, tick.thread, own) for own in dict.fromkeys([functions, functions[:1]])]


def _nearest_tick(ticks: Sequence[_Tick], time: float) -> _Tick:
    position = bisect_left(ticks, time, key=_TIME)
    return min(ticks[max(position - 1, 0) : position + 1], key=lambda tick: abs(tick.time - time))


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
