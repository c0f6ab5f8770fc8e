"""Has Linux sample every thread of a process on its software clock, which needs no root and no hardware counter."""

import ctypes
import errno
import mmap
import os
import platform
import resource
import select
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ...machine_code.unwinding import StackCopy
from .timer_sleeps import seen_sleeping

# The numbers and layouts here are those of perf_event_open(2).
_SYSTEM_CALLS = {"x86_64": 298, "aarch64": 241}
_ATTRIBUTES = struct.Struct("<IIQQQQQII24xQIi")
_SOFTWARE, _CPU_CLOCK = 1, 0
_WITH_ADDRESS_THREAD_TIME, _WITH_REGISTERS_AND_STACK = 0b111, 0b11 << 12
# inherit, exclude_kernel, exclude_hv, mmap, watermark, sample_id_all, use_clockid and context_switch.
_FLAGS = sum(1 << bit for bit in (1, 5, 6, 8, 14, 18, 25, 26))
_FRAME_AND_STACK_POINTERS = 0b11 << 6
_CLOSE_ON_EXEC, _SHARE_RING = 8, 0x2405
_HEAD, _TAIL = 1024, 1032
_MAPPED, _LOST, _ENDED, _UNTHROTTLED, _STARTED, _SAMPLE, _SWITCH = 1, 2, 4, 6, 7, 9, 14
_SWITCHED_OUT, _PREEMPTED = 1 << 13, 1 << 14

_STACK_BYTES, _MOST_STACK_BYTES = 16 << 10, 400 << 20
# A user may lock only so much memory, and the last of these is always allowed.
_RING_BYTES = (4 << 20, 1 << 20, 512 << 10)
_NEVER_SECONDS, _POLL_MILLISECONDS = 1e6, 2
_OTHER_FILES = 512
_SETTINGS = Path("/proc/sys/kernel")


class CannotSample(Exception):
    """The message says why, and names the setting."""


class State(Enum):
    RUNNING, WAITING_FOR_CPU, ASLEEP = range(3)


class Sample(NamedTuple):
    time: float
    address: int
    stack: StackCopy | None


class Switch(NamedTuple):
    time: float
    state: State


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class ThreadId(NamedTuple):
    process: int
    thread: int


@dataclass
class KernelRecording:
    """Times are on the clock of `time.monotonic`. A thread in the kernel gives no sample."""

    period: float
    events: dict[ThreadId, list[Sample | Switch]] = field(default_factory=lambda: defaultdict(list))
    # The executable memory, by process.
    mappings: dict[int, list[Mapping]] = field(default_factory=lambda: defaultdict(list))
    # From when to when the kernel has had to drop records.
    losses: list[tuple[float, float]] = field(default_factory=list)
    # The moments at which the main thread was seen in a sleep that only a timer ends.
    timer_sleeps: list[tuple[float, float]] = field(default_factory=list)
    python_sampler_threads: dict[ThreadId, list[Switch]] = field(default_factory=dict)
    stack_bytes: int = 0

    def add(self, kind: int, details: int, body: bytes, previous: float) -> float:
        """`previous` is the time of the ring's record before this one. It returns this one's."""
        if kind == _SAMPLE:
            address, process, thread, nanoseconds = struct.unpack_from("<QIIQ", body)
        else:
            process, thread, nanoseconds = struct.unpack("<IIQ", body[-16:])
        at = nanoseconds / 1e9
        if kind == _SAMPLE:
            self.events[ThreadId(process, thread)].append(Sample(at, address, self._stack_in(body[24:])))
        elif kind == _SWITCH:
            away = State.WAITING_FOR_CPU if details & _PREEMPTED else State.ASLEEP
            state = away if details & _SWITCHED_OUT else State.RUNNING
            self.events[ThreadId(process, thread)].append(Switch(at, state))
        elif kind in (_STARTED, _ENDED):
            process, _, thread = struct.unpack_from("<III", body)
            state = State.WAITING_FOR_CPU if kind == _STARTED else State.ASLEEP
            self.events[ThreadId(process, thread)].append(Switch(at, state))
        elif kind == _MAPPED:
            start, size, offset = struct.unpack_from("<QQQ", body, 8)
            path = os.fsdecode(body[32:].partition(b"\0")[0])
            self.mappings[process].append(Mapping(start, start + size, offset, path))
        elif kind in (_LOST, _UNTHROTTLED):
            self.losses.append((previous, at))
        return at

    def _stack_in(self, rest: bytes) -> StackCopy | None:
        if len(rest) < _STACK_BYTES or self.stack_bytes > _MOST_STACK_BYTES:
            return None
        frame_pointer, stack_pointer = struct.unpack_from("<QQ", rest, 8)
        filled = int.from_bytes(rest[-8:], "little")
        self.stack_bytes += filled
        return StackCopy(stack_pointer, rest[32 : 32 + filled], frame_pointer)


@contextmanager
def sampled_by_kernel(pid: int, rate: int, python_sampler: int | None) -> Iterator[KernelRecording]:
    """It follows new threads and processes too. The recording is whole after the block. Raises CannotSample.

    `python_sampler` is the id of py-spy's process, which sleeps between its readings.
    """
    if platform.machine() not in _SYSTEM_CALLS:
        raise CannotSample("that needs x86-64 or Arm")
    recording = KernelRecording(1 / min(rate, _setting("perf_event_max_sample_rate", 2 * rate) // 2))
    with ExitStack() as stack:
        rings = _open_rings(pid, recording.period, python_sampler, stack)
        recording.mappings[pid] += _mappings_of(pid)
        is_over = threading.Event()
        drain = threading.Thread(target=_read_until, args=(is_over, pid, rings, recording))
        drain.start()
        stack.callback(drain.join)
        stack.callback(is_over.set)
        yield recording
    for events in recording.events.values():
        events.sort(key=lambda event: event.time)
    for thread in [thread for thread in recording.events if thread.process == python_sampler]:
        switches = [event for event in recording.events.pop(thread) if isinstance(event, Switch)]
        recording.python_sampler_threads[thread] = switches


def _open_rings(pid: int, period: float, python_sampler: int | None, stack: ExitStack) -> dict[int, mmap.mmap]:
    """Following new threads takes an event for each thread on each CPU. Those of a CPU share a ring."""
    # Of py-spy, only the switches are wanted.
    processes = {pid: period, python_sampler: _NEVER_SECONDS} if python_sampler else {pid: period}
    periods = {int(name): own for process, own in processes.items() for name in os.listdir(f"/proc/{process}/task")}
    cpus, rings = os.sched_getaffinity(0) | os.sched_getaffinity(pid), {}
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(soft, _OTHER_FILES + len(periods) * len(cpus))), hard))
    for cpu in cpus:
        events = [event for one in periods if (event := _open_event(one, cpu, periods[one], stack)) is not None]
        for event in events[:1]:
            rings[event] = stack.enter_context(_ring_of(event))
        for event in events[1:]:
            ctypes.CDLL(None).ioctl(event, _SHARE_RING, events[0])
    return rings


def _open_event(thread: int, cpu: int, period: float, stack: ExitStack) -> int | None:
    """None if the thread has ended."""
    has_stacks = platform.machine() == "x86_64"
    attributes = _ATTRIBUTES.pack(
        *(_SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, round(period * 1e9)),
        *(_WITH_ADDRESS_THREAD_TIME | _WITH_REGISTERS_AND_STACK * has_stacks, 0, _FLAGS, _RING_BYTES[-1] // 4, 0),
        *(_FRAME_AND_STACK_POINTERS * has_stacks, _STACK_BYTES * has_stacks, time.CLOCK_MONOTONIC),
    )
    numbers = map(ctypes.c_long, (thread, cpu, -1, _CLOSE_ON_EXEC))
    event = ctypes.CDLL(None, use_errno=True).syscall(_SYSTEM_CALLS[platform.machine()], attributes, *numbers)
    if event >= 0:
        stack.callback(os.close, event)
        return event
    if (error := ctypes.get_errno()) == errno.ESRCH:
        return None
    if (level := _setting("perf_event_paranoid", 2)) > 2:
        raise CannotSample(f"kernel.perf_event_paranoid is {level}. Run `sudo sysctl kernel.perf_event_paranoid=2`")
    raise CannotSample(
        f"perf_event_open failed ({os.strerror(error)}), though kernel.perf_event_paranoid allows it. "
        "A container's seccomp profile must allow it too, as Docker's does with --cap-add PERFMON"
    )


def _ring_of(event: int) -> mmap.mmap:
    for size in _RING_BYTES:
        with suppress(PermissionError):
            return mmap.mmap(event, mmap.PAGESIZE + size)
    raise CannotSample("its buffers do not fit in kernel.perf_event_mlock_kb, or in `ulimit -l`")


def _read_until(is_over: threading.Event, pid: int, rings: dict[int, mmap.mmap], recording: KernelRecording) -> None:
    poll = select.poll()
    for event in rings:
        poll.register(event, select.POLLIN)
    is_last, latest = False, dict.fromkeys(rings, 0.0)
    while not is_last:
        poll.poll(_POLL_MILLISECONDS)
        recording.timer_sleeps += seen_sleeping(pid)
        is_last = is_over.is_set()
        for event, ring in rings.items():
            for record in _take_records(ring):
                latest[event] = recording.add(*record, previous=latest[event])


def _take_records(ring: mmap.mmap) -> Iterator[tuple[int, int, bytes]]:
    (head,), (tail,) = struct.unpack_from("<Q", ring, _HEAD), struct.unpack_from("<Q", ring, _TAIL)
    start = mmap.PAGESIZE + tail % (len(ring) - mmap.PAGESIZE)
    content = ring[start : start + head - tail]
    content += ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(content)]
    struct.pack_into("<Q", ring, _TAIL, head)
    position = 0
    while position < len(content):
        kind, details, size = struct.unpack_from("<IHH", content, position)
        yield kind, details, content[position + 8 : position + size]
        position += size


def _mappings_of(pid: int) -> Iterator[Mapping]:
    for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        if "x" in permissions:
            start, end = (int(one, 16) for one in span.split("-"))
            yield Mapping(start, end, int(offset, 16), "".join(path))


def _setting(name: str, default: int) -> int:
    path = _SETTINGS / name
    return int(path.read_text()) if path.exists() else default
