"""The five workloads, each as a table with a column for each variant that its author compared."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from opwatch.builds.build import Build
from opwatch.contract.facts import Device, Pass, Tier
from opwatch.model.case import Case
from opwatch.model.measurement import Failure
from opwatch.report.numbers import value_text

from .builds import CHAINER_RELEASES, build_of, cases_of
from .result import PartResult, table
from .running import FAILURE_HEADERS, check_all, failure_rows, is_empty_twin, measure_each, median_seconds

# Checks run side by side, and get this share of the time. The timings then find them passed.
_SHARE_FOR_CHECKS = 0.6
_CUDNN_OPERATORS = (
    *("relu", "sigmoid", "tanh", "softmax", "log_softmax", "n_step_lstm", "batch_normalization"),
    *("convolution_2d", "deconvolution_2d", "dilated_convolution_2d", "convolution_nd", "deconvolution_nd"),
    *("sigmoid_cross_entropy", "softmax_cross_entropy"),
    *("average_pooling_2d", "average_pooling_nd", "max_pooling_2d", "max_pooling_nd"),
)


@dataclass(frozen=True)
class Workload:
    operators: tuple[str, ...]
    # The arguments of `build_of` for each framework that takes part.
    sides: tuple[tuple[str, ...], ...]
    # Whether a case is one of the table's variants.
    has: Callable[[Case], bool]
    devices: tuple[Device, ...] = (Device.CUDA,)


def _is_contiguous(case: Case) -> bool:
    return case.facts.layout == "contiguous"


def _uses_libraries(case: Case) -> bool:
    return case.facts.library_off is None


def _is_plain(case: Case) -> bool:
    return _is_contiguous(case) and _uses_libraries(case)


_TORCH, _CHAINER = ("torch",), ("chainer",)
WORKLOADS = {
    "upsampling": Workload(
        ("upsampling_2d",), tuple(("chainer", one) for one in CHAINER_RELEASES[:2]), _is_plain, tuple(Device)
    ),
    "cudnn-torch": Workload(_CUDNN_OPERATORS, (_TORCH,), _is_contiguous),
    "cudnn-chainer": Workload(_CUDNN_OPERATORS, (_CHAINER,), _is_contiguous),
    "roi": Workload(("roi_pooling_2d",), (_TORCH, ("cupy",), _CHAINER), _is_plain),
    "bicubic": Workload(("upsample_bicubic",), (_TORCH,), _uses_libraries),
    "pooling": Workload(("max_pooling_2d", "max_unpool_2d", "max_unpool_3d"), (_TORCH,), _uses_libraries),
}


def print_workload(name: str, deadline: float, tier: Tier = Tier.FULL) -> PartResult:
    workload, found = WORKLOADS[name], {}
    for position, side in enumerate(workload.sides):
        seconds = (deadline - time.monotonic()) / (len(workload.sides) - position)
        build = build_of(*side)
        for case, value in _measure(build, _cases(workload, build, tier), seconds).items():
            found[build.label, case] = value
    failures = {key: one for key, one in found.items() if isinstance(one, Failure)}
    too_large = sum(_is_too_large(one) for one in failures.values())
    missing = sum(not (_is_too_large(one) or is_empty_twin(case, one)) for (_, case), one in failures.items())
    wanted = {(side, case.operator, case.device) for side, case in found}
    timed = {(side, case.operator, case.device) for side, case in found.keys() - failures.keys()}
    reasons = failure_rows((f"{side}: {case.name}", one) for (side, case), one in failures.items())
    return PartResult(
        holds=not missing and timed == wanted and {operator for _, operator, _ in timed} == set(workload.operators),
        summary=(
            f"{len(found) - len(failures)} timings at the sizes of the {tier} tier; {missing} are missing, "
            f"and {too_large} don't fit in memory"
        ),
        details="\n\n".join(filter(None, [_table(found), table(FAILURE_HEADERS, reasons)])),
    )


def _is_too_large(failure: Failure) -> bool:
    return failure.lacks_memory and not failure.is_machine_fault


def _cases(workload: Workload, build: Build, tier: Tier) -> list[Case]:
    """Each operator at the sizes of that tier, or else of the next below. The smallest come first."""

    def is_wanted(case: Case) -> bool:
        is_float32 = case.facts.dtype == "float32"
        return case.is_timing and is_float32 and case.device in workload.devices and workload.has(case)

    listed, chosen = cases_of(build, is_wanted), []
    for operator in workload.operators:
        own = [case for case in listed if case.operator == operator and tier.includes(case.tier)]
        largest_tier = max((case.tier for case in own), key=list(Tier).index, default=None)
        chosen += [case for case in own if case.tier == largest_tier]
    return sorted(chosen, key=lambda case: math.prod(case.shape))


def _measure(build: Build, cases: Sequence[Case], seconds: float) -> dict[Case, float | Failure]:
    started = time.monotonic()
    checked = check_all(build, [case for case in cases if not case.times_device], started + _SHARE_FOR_CHECKS * seconds)
    failed = {(case.setup_key, case.pass_): failure for case, failure in checked.items() if failure}
    right = [case for case in cases if (case.setup_key, case.pass_) not in failed]
    times = measure_each(build, right, started + seconds, median_seconds)
    return {case: times.get(case) or failed[case.setup_key, case.pass_] for case in cases}


def _table(found: Mapping[tuple[str, Case], float | Failure]) -> str:
    """A row for each size, pass and metric. A ratio is to the first time in its row."""
    rows: dict[tuple[str, ...], dict[str, float | Failure]] = defaultdict(dict)
    for (side, case), value in sorted(found.items(), key=lambda item: _row_order(item[0][1])):
        row = str(case.operator), str(case.work), case.device, str(case.pass_), case.metric.name
        rows[row][_variant(side, case)] = value
    columns = list(dict.fromkeys(_variant(side, case) for side, case in found))

    def cells(values: Mapping[str, float | Failure]) -> list[str]:
        first = next((one for column in columns if isinstance(one := values.get(column), float)), 1.0)
        return [_cell(values.get(column), first) for column in columns]

    return table(
        ["operator", "size", "device", "pass", "metric", *columns], [[*row, *cells(rows[row])] for row in rows]
    )


def _row_order(case: Case) -> tuple[object, ...]:
    return case.operator, case.shape, case.work, case.device, case.pass_ != Pass.FORWARD, case.times_device


def _variant(side: str, case: Case) -> str:
    layout, library = case.facts.layout, case.facts.library_off
    words = [side, case.implementation, layout != "contiguous" and layout, library and f"{library} off"]
    return " ".join(word for word in words if word)


def _cell(value: float | Failure | None, first: float) -> str:
    if isinstance(value, float):
        return value_text(value, "seconds") + f" ({value / first:.3g}x)" * (value is not first)
    return "" if value is None else "does not fit" if _is_too_large(value) else value.status.in_words
