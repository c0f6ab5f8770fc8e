"""Turns recorded calls into asv classes, one for each operator."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, ClassVar

from .._clock import Clock
from .._contract.facts import BenchmarkFacts, CaseFacts, Device, MetricFacts, Pass
from .._frameworks import Unsupported, under_test
from .._gpu.clock import GpuClock
from .._work.devices import wait_for_devices, waits_in_use
from .._work.gpus import MayUseGpu, UsedGpu
from .calls import Call
from .recording import dispatcher_under_test, short_name

# Increase it when an edit to the replay changes the timed work. A call's own digest is in its label.
_METHOD = "replay-1"
_TIME = MetricFacts("time", shares_process=True, cost_ms=300)
_GPU_TIME = MetricFacts("gpu_time", shares_process=True, cost_ms=400)


def cases_for(module_name: str, framework: str, calls: Sequence[Call]) -> dict[str, type]:
    """By the name of each class. There are none while another framework is under test."""
    by_class: dict[str, list[Call]] = defaultdict(list)
    for call in calls if framework == under_test().name else ():
        by_class["".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", short_name(call)))].append(
            call
        )
    recording = module_name.rpartition(".")[2]
    return {name: _asv_class(name, recording, own) for name, own in by_class.items()}


class _Replayed(MayUseGpu):
    version = _METHOD
    param_names = ("case", "device")
    # What asv counts as one call is a whole batch here; see _clock.py.
    number, rounds, repeat, warmup_time = 1, 3, (3, 15, 0.05), 0.0
    calls_by_label: dict[str, Call]
    # asv gives a method's own setup no instance, and runs it right after the class's.
    being_set_up: ClassVar["_Replayed"]
    _label = ""
    _used_gpu = UsedGpu()

    def setup(self, label: str, device: str) -> None:
        _Replayed.being_set_up = self
        # asv calls this again before every sample.
        if label == self._label:
            return
        if device == "cuda":
            gpu = under_test()(device, None).gpu
            self._used_gpu = UsedGpu(gpu.address if gpu else None, gpu)
        elif self.calls_by_label[label].device != device:
            raise Unsupported("it was recorded on a GPU")
        replay = dispatcher_under_test().replay(self.calls_by_label[label])
        clock = self._clock = Clock(partial(wait_for_devices, waits_in_use()), device == "cuda")
        self._label, self._is_warm = label, False
        self._run = clock.after_untimed(replay.restore, replay.run) if replay.restore else replay.run

    def warm_up(self, metric: MetricFacts) -> None:
        if not self._is_warm:
            self._clock = GpuClock(self._used_gpu.for_timing()) if metric == _GPU_TIME else self._clock
            self._clock.calibrate(self._run)
        self._is_warm = True

    @property
    def used_gpu(self) -> UsedGpu:
        return self._used_gpu

    @property
    def clock(self) -> Clock:
        return self._clock

    @property
    def one_call(self) -> Callable[[], Any]:
        return self._run

    def timer(self) -> float:
        return self.clock.read()

    def dispatches(self, direction: str, trace_path: str) -> dict[str, tuple[float, float]]:
        return {}


def _asv_class(name: str, recording: str, calls: Sequence[Call]) -> type:
    members: dict[str, Any] = {"calls_by_label": {call.label: call for call in calls}}
    for direction in {call.direction for call in calls}:
        own = list({call.label: call for call in calls if call.direction == direction}.values())
        on_gpu = [call for call in own if call.device == "cuda"]
        for metric, timed in ((_TIME, own), (_GPU_TIME, on_gpu)):
            if timed:
                method = _asv_method(recording, direction, metric, timed)
                members[method.__name__] = method
    return type(name, (_Replayed,), members)


def _asv_method(recording: str, direction: str, metric: MetricFacts, calls: Sequence[Call]) -> Callable[..., None]:
    def method(self: Any, case: str, device: str) -> None:
        self.clock.run_batch(self._run)

    def setup(case: str, device: str) -> None:
        _Replayed.being_set_up.warm_up(metric)

    devices, operator = sorted({call.device for call in calls}), short_name(calls[0])
    cases = tuple(_case_facts(call) if call.device == device else None for call, device in product(calls, devices))
    facts = BenchmarkFacts(metric, cases, f"{recording}.{operator}", aliases=(operator,), pass_=Pass(direction))
    method.__name__ = f"time_gpu_{direction}" if metric == _GPU_TIME else f"time_{direction}"
    vars(method).update(
        params=[[call.label for call in calls], devices],
        pretty_source=f"{calls[0].name}, {direction}: see {recording}.py",
        opwatch=facts.as_attribute(),
        setup=setup,
    )
    return method


def _case_facts(call: Call) -> CaseFacts:
    facts = CaseFacts(device=Device(call.device), work=call.label)
    if not call.arrays:
        return facts
    first = call.arrays[0]
    layout = "contiguous" if first.strides is None else "broadcast" if 0 in first.strides else "strided"
    return replace(facts, shape=tuple(first.shape), dtype=first.dtype, layout=layout)
