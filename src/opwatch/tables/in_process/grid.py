"""Fills a table in this process, one point after another, so that only one point's inputs are in memory."""

import inspect
import math
import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from ...contract.facts import Pass
from ...contract.frame_stack import call_in_one_chunk
from ...contract.messages import Status
from ...gpu.wording import conditions_text
from ...model.case import GPU_TIME
from ...model.comparison import Plan
from ...model.gpu import GpuConditions, all_joined
from ...model.measurement import CaseFailed
from ...model.table import Entry, Row, TableReport
from ...project.frameworks import FRAMEWORKS
from ...system.errors import OpwatchError
from ...system.hardware import Hardware
from ..engine import fill
from .bench import InProcessBench, entry_for
from .catalogue import guest_module
from .runner import failing_the_case
from .subjects import Subject, Values

# For rates: a number, a function of the grid's keys, or whether to count.
Amount = bool | float | Callable[..., float]
_PRECISION = 1.05
# All rounds share this process, so their scatter can't show what its memory layout adds to a ratio.
_PROCESS_BIAS = 0.01
_WHO_IS_RIGHT = "Of two that disagree, either may be the less exact. A `reference` in float64 tells which."


@dataclass(frozen=True)
class Extras:
    backward: bool
    memory: bool
    bytes: Amount
    flops: Amount


def rows_over(
    subject: Subject, extras: Extras, factor: float, time_budget: float | None, on_row: Callable[[Row], None]
) -> TableReport:
    passes = list(Pass) if extras.backward else [Pass.FORWARD]
    # A mistake in these must not cost a table that has been timed.
    for values, _ in subject.points:
        for name in ("bytes", "flops"):
            _amount(name, getattr(extras, name), values, Pass.FORWARD, None)
    plan = Plan(factor, precision=max(_PRECISION, factor), shared_bias=_PROCESS_BIAS).share(
        1 / len(subject.points) / len(passes)
    )
    table = _Table(subject.names, extras, plan, on_row)
    seconds = (time_budget or math.inf) / len(subject.points) / len(passes)
    # Else each call pays for the pages that its rival has given back, and the ratio follows the heap's history.
    with guest_module("_frameworks.allocator").keeping_freed_memory():
        for values, open_point in subject.points:
            call_in_one_chunk(table.add_point, values, open_point, passes, seconds)
    facts = [*subject.facts, ("software", _software(table.frameworks)), ("hardware", _hardware())]
    facts.append(("GPU state", conditions_text(table.gpu_conditions)))
    has_doubt = any(" as the reference, " in str(row.reason) for row in table.rows)
    return TableReport(subject.title, facts, table.rows, [_WHO_IS_RIGHT] * has_doubt)


class _Table:
    def __init__(self, names: Sequence[str], extras: Extras, plan: Plan, on_row: Callable[[Row], None]) -> None:
        self._names, self._extras, self._plan, self._on_row = names, extras, plan, on_row
        self.rows: list[Row] = []
        self.frameworks: set[str] = set()
        self.gpu_conditions: GpuConditions | None = None

    def add_point(self, values: Values, open_point: Callable[[], Any], passes: Sequence[Pass], seconds: float) -> None:
        with ExitStack() as stack:
            stack.enter_context(guest_module("_callables.torch_compiler").compiling_for_a_grid())
            try:
                with failing_the_case():
                    bench = InProcessBench(stack.enter_context(open_point()), seconds)
            except CaseFailed as error:
                reason = f"the inputs or the reference failed: {error}"
                failed = [
                    Row(self._point(values, one), name, Status.FAILED, reason) for one in passes for name in self._names
                ]
                self._add(failed)
                return
            stack.callback(bench.release_device_memory)
            earlier: list[Entry] = []
            for direction in passes:
                earlier = self._add_pass(bench, values, direction, earlier)

    def _add(self, rows: Sequence[Row]) -> None:
        self.rows += rows
        for row in rows:
            self._on_row(row)

    def _point(self, values: Values, direction: Pass) -> Values:
        return {**values, "pass": str(direction)} if self._extras.backward else values

    def _add_pass(
        self, bench: InProcessBench, values: Values, direction: Pass, earlier: Sequence[Entry]
    ) -> list[Entry]:
        """One whose forward pass has failed has no backward pass worth timing."""
        entries = [entry_for(name, direction, "time") for name in self._names]
        for entry, forward in zip(entries, earlier, strict=False):
            entry.failure = forward.failure

        def fill_with(group: list[Entry]) -> None:
            # Its rows are shown together, once they have their other columns.
            fill([group], bench, self._plan, on_known=lambda entry: None)

        fill_with([entry for entry in entries if not entry.failure])
        checked = {entry: bench.checked[entry.name, direction] for entry in entries if not entry.failure}
        on_gpu = {
            entry: entry_for(entry.name, direction, GPU_TIME) for entry in checked if checked[entry].framework.gpu
        }
        fill_with(list(on_gpu.values()))
        self.frameworks |= {one.framework.name for one in checked.values()}
        seen = (entry.gpu_conditions for entry in [*entries, *on_gpu.values()])
        self.gpu_conditions = all_joined([self.gpu_conditions, *seen])
        self._add([self._row(bench, entry, on_gpu.get(entry), values, direction) for entry in entries])
        return entries

    def _row(self, bench: InProcessBench, entry: Entry, on_gpu: Entry | None, values: Values, direction: Pass) -> Row:
        if on_gpu and on_gpu.failure and not on_gpu.failure.is_skip:
            entry.failure, entry.timing = on_gpu.failure, None
        row, extras = Row.of(entry, self._point(values, direction)), self._extras
        if entry.failure:
            return row
        checked = bench.checked[entry.name, direction]
        row = replace(
            row,
            bytes=_amount("bytes", extras.bytes, values, direction, checked.bytes),
            flops=_amount("flops", extras.flops, values, direction, checked.flops),
        )
        if on_gpu:
            remark = "GPU time includes gaps between launches" * bench.includes_launch_gaps(on_gpu)
            row = replace(row, gpu_time=on_gpu.timing, reason=row.reason or on_gpu.reason, remark=remark)
        try:
            with failing_the_case():
                return replace(row, peak_bytes=checked.peak_bytes()) if extras.memory else row
        except CaseFailed as error:
            return replace(row, reason=f"its peak memory is unknown: {error}")


def _amount(name: str, given: Amount, values: Values, direction: Pass, counted: int | None) -> float | None:
    """A user's own count is for the forward pass, unless it is a function that takes `backward`."""
    if given is None or isinstance(given, bool):
        return counted if given else None
    known, amount = {**values, "backward": direction == Pass.BACKWARD}, given
    taken = inspect.signature(given).parameters if callable(given) else {}
    if callable(given):
        takes_all = any(one.kind == one.VAR_KEYWORD for one in taken.values())
        try:
            amount = given(**{key: known[key] for key in known if key in taken or (takes_all and key in values)})
        except TypeError as error:
            raise OpwatchError(f"`{name}` can take any of {', '.join(known)}: {error}.") from error
    if not isinstance(amount, Real) or not 0 < amount < math.inf:
        raise OpwatchError(f"`{name}` must be, or return, a positive number, and not {amount!r}.")
    return float(amount) if direction == Pass.FORWARD or "backward" in taken else None


def _software(frameworks: set[str]) -> str:
    versions = [f"{name} {getattr(sys.modules[name], '__version__', '')}" for name in FRAMEWORKS if name in frameworks]
    threads = [f"PyTorch's threads: {sys.modules['torch'].get_num_threads()}"] if "torch" in frameworks else []
    return ", ".join([*versions, f"Python {platform.python_version()}", *threads])


def _hardware() -> str:
    found = Hardware.detect()
    return ", ".join([found.cpu, f"{found.num_cpu} CPUs", *[found.gpu] * (found.gpu != "none")])
