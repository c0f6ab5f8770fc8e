"""Time of the first forward call in a new process, which includes any planning and kernel compilation."""

from .._harness import STANDARD, WIDE, Case, Metric, PreparedCase
from .._harness.asv.metric import ONE_SHOT_FACTOR
from .._harness.declare.declaration import Declaration
from .._harness.variants.generator import rules_of

# The driver, NVRTC and PyTorch each keep compiled kernels on disk, and read these once, as CUDA starts.
_WITHOUT_KERNEL_CACHES = {"CUDA_CACHE_DISABLE": "1", "USE_PYTORCH_KERNEL_CACHE": "0"}


def _first_standard_case(operator: type[Declaration], cases: list[Case]) -> list[Case]:
    """Select the first standard case, with each library on and off. Only one, as each sample needs a process."""
    standard = [case for case in cases if case.tier in (STANDARD, WIDE) and operator.plans]
    return [case for case in standard if case.work == standard[0].work and case.layout == "contiguous"]


def _inference_of_planner(operator: type[Declaration], cases: list[Case]) -> list[Case]:
    """For an operator that plans, but whose declaration has no first-call series."""
    is_wanted = rules_of(operator).plans and not operator.plans
    return [case for case in cases if case.variation.mode == "inference" and is_wanted]


def _compiled(operator: type[Declaration], cases: list[Case]) -> list[Case]:
    return [case for case in cases if case.variation.mode == "compile" and not case.variation.steps]


def _seconds(case: PreparedCase, direction: str) -> float:
    # Not `case.call`, whose check would warm the operator up.
    with case.framework.without_disk_caches():
        start = case.clock.read()
        returned = case.workload.forward()
        seconds = case.clock.read() - start
        case.check_first_call(returned)
    return seconds


FIRST_CALL = Metric(
    name="first_call",
    unit="seconds",
    asv_method="track_first_call",
    passes=("forward",),
    select_cases=_first_standard_case,
    select_variants=_inference_of_planner,
    measure=_seconds,
    variables=_WITHOUT_KERNEL_CACHES,
    least_factor=ONE_SHOT_FACTOR,
    rounds=5,
    cost_ms=1500,
)
COMPILE_TIME = Metric(
    name="compile_time",
    unit="seconds",
    asv_method="track_compile_time",
    passes=("forward",),
    select_cases=lambda operator, cases: (),
    select_variants=_compiled,
    measure=_seconds,
    variables=_WITHOUT_KERNEL_CACHES,
    least_factor=ONE_SHOT_FACTOR,
    rounds=3,
    cost_ms=120_000,
)
