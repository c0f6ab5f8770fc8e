"""Has both sides run a case in turns, while the samplers watch."""

import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from ...contract.messages import Proposal
from ...model.verdict import Side
from ...system.errors import OpwatchError
from ..client import Worker
from .functions import Profile
from .kernel_sampler import CannotSample, KernelRecording, sampled_by_kernel
from .python_sampler import PythonRecording, sampled_by_py_spy
from .timeline import Stack, Timeline

_BLOCK_SECONDS, _SAMPLES_IN_BLOCK = 0.25, 1500
_LEAST_RATE, _MOST_RATE = 200, 10_000
# If threads that end within a few samples have this share of the CPU time, the rate is raised that many times.
_BRIEF_THREADS_SHARE, _CLOSER_LOOK = 0.05, 4
# What is not timed, such as a setup before each call or a script's start, may make a profile take this much longer.
_MOST_OVERHEAD = 3


class SamplingRun:
    def __init__(self, workers: Sequence[Worker], proposals: Sequence[Proposal]) -> None:
        self._workers, self._proposals = workers, proposals
        # What the system has kept out of the profiles, and why.
        self.gaps: set[str] = set()
        self._seconds = [Counter[Stack](), Counter[Stack]()]
        self._calls, self._closeness = [0, 0], 1
        self._import_paths: list[Sequence[str]] = [(), ()]

    def profiles(self, seconds: float) -> list[Profile]:
        """Each side is sampled for about that long, and for one call at least. Raises CaseFailed."""
        deadline = time.monotonic() + _MOST_OVERHEAD * len(Side) * seconds
        left = list(Side)
        while left:
            for side in left:
                self._sample_block(side)
            may_repeat = (side for side in left if self._may_repeat(self._proposals[side]))
            left = [side for side in may_repeat if self._seconds[side].total() < 0.9 * seconds]
            if time.monotonic() >= deadline:
                break
        return [
            Profile({stack: own / calls for stack, own in by_stack.items()}, import_path)
            for by_stack, calls, import_path in zip(self._seconds, self._calls, self._import_paths, strict=True)
        ]

    @staticmethod
    def _may_repeat(proposal: Proposal) -> bool:
        return proposal.starts_processes or not proposal.times_first_call

    def _sample_block(self, side: Side, retries: int = 3) -> None:
        worker, proposal = self._workers[side], self._proposals[side]
        calls, seconds_a_call = 1, max(proposal.seconds, 1e-8)
        if not (proposal.starts_processes or proposal.times_first_call):
            # A sample may be a cycle of unlike calls, and a part of one might miss the slow ones.
            calls = (cycle := proposal.calls or 1) * math.ceil(_BLOCK_SECONDS / (cycle * seconds_a_call))
        rate = round(min(max(_SAMPLES_IN_BLOCK / (calls * seconds_a_call), _LEAST_RATE), _MOST_RATE))
        rate *= self._closeness
        pid = worker.prepare_profile(os.getpid())
        with ExitStack() as stack:
            kernel, python, refusals = KernelRecording(1 / rate), PythonRecording(), []
            try:
                python = stack.enter_context(sampled_by_py_spy(pid, rate))
            except CannotSample as reason:
                refusals.append(f"Python functions were not sampled: {reason}.")
            try:
                kernel = stack.enter_context(sampled_by_kernel(pid, rate, python.pid))
            except CannotSample as reason:
                refusals.append(f"Compiled code, the kernel and other threads were not sampled: {reason}.")
            if len(refusals) == 2:
                raise OpwatchError(" ".join(refusals))
            profiled = worker.profile_calls(calls, _MOST_OVERHEAD * _BLOCK_SECONDS)
        timeline = Timeline(pid, profiled, kernel, python)
        if self._closeness == 1 and self._may_repeat(proposal) and timeline.brief_threads_share > _BRIEF_THREADS_SHARE:
            self._closeness = _CLOSER_LOOK
            return self._sample_block(side)
        if python.pid and not timeline.has_python_stacks:
            if retries and self._may_repeat(proposal):
                return self._sample_block(side, retries - 1)
            refusals.append("Some of the time has no Python function: py-spy got no turn on a CPU during it.")
        self.gaps.update(refusals)
        self._seconds[side].update(timeline.seconds_by_stack())
        self._calls[side] += profiled.calls
        self._import_paths[side] = profiled.import_path
