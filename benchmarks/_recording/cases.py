"""Turns recorded calls into asv classes, one for each operator."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from .._clock import Clock
from .._contract.facts import BenchmarkFacts, CaseFacts, Device, MetricFacts, Pass
from .._frameworks import Unsupported, under_test
from .._work.devices import wait_for_devices, waits_in_use
from .calls import Call
from .recording import dispatcher_under_test, short_name

# Increase it when an edit to the replay changes the timed work. A call's own digest is in its label.
_METHOD = "replay-1"
_METRIC = MetricFacts("time", shares_process=True, cost_ms=300)


def cases_for(module_name: str, framework: str, calls: Sequence[Call]) -> dict[str, type]:
    """By the name of each class. There are none while another framework is under test."""
    by_class: dict[str, list[Call]] = defaultdict(list)
    for call in calls if framework == under_test().name else ():
        by_class["".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", short_name(call)))].append(
            call
        )
    recording = module_name.rpartition(".")[2]
    return {name: _asv_class(name, recording, own) for name, own in by_class.items()}


class _Replayed:
    version = _METHOD
    param_names = ("case", "device")
    # What asv counts as one call is a whole batch here; see _clock.py.
    number, rounds, repeat, warmup_time = 1, 3, (3, 15, 0.05), 0.0
    calls_by_label: dict[str, Call]
    clock: Clock
    _label = ""

    def setup(self, label: str, device: str) -> None:
        # asv calls this again before every sample.
        if label == self._label:
            return
        if device == "cuda":
            under_test()(device, None)
        elif self.calls_by_label[label].device != device:
            raise Unsupported("it was recorded on a GPU")
        replay = dispatcher_under_test().replay(self.calls_by_label[label])
        clock = self.clock = Clock(partial(wait_for_devices, waits_in_use()), device == "cuda")
        self._label = label
        self._run = clock.after_untimed(replay.restore, replay.run) if replay.restore else replay.run
        clock.calibrate(self._run)

    def timer(self) -> float:
        return self.clock.read()

    def dispatches(self, direction: str, trace_path: str) -> dict[str, tuple[float, float]]:
        return {}


def _asv_class(name: str, recording: str, calls: Sequence[Call]) -> type:
    members: dict[str, Any] = {"calls_by_label": {call.label: call for call in calls}}
    for direction in {call.direction for call in calls}:
        own = list({call.label: call for call in calls if call.direction == direction}.values())
        members[f"time_{direction}"] = _asv_method(recording, direction, own)
    return type(name, (_Replayed,), members)


def _asv_method(recording: str, direction: str, calls: Sequence[Call]) -> Callable[..., None]:
    def method(self: Any, case: str, device: str) -> None:
        self.clock.run_batch(self._run)

    devices, operator = sorted({call.device for call in calls}), short_name(calls[0])
    cases = tuple(_case_facts(call) if call.device == device else None for call, device in product(calls, devices))
    facts = BenchmarkFacts(_METRIC, cases, f"{recording}.{operator}", aliases=(operator,), pass_=Pass(direction))
    method.__name__ = f"time_{direction}"
    vars(method).update(
        params=[[call.label for call in calls], devices],
        pretty_source=f"{calls[0].name}, {direction}: see {recording}.py",
        opwatch=facts.as_attribute(),
    )
    return method


def _case_facts(call: Call) -> CaseFacts:
    facts = CaseFacts(device=Device(call.device), work=call.label)
    if not call.arrays:
        return facts
    first = call.arrays[0]
    layout = "contiguous" if first.strides is None else "broadcast" if 0 in first.strides else "strided"
    return replace(facts, shape=tuple(first.shape), dtype=first.dtype, layout=layout)
