"""The time that the device spends on one call, from a cold cache. `time` also has the cost of dispatch."""

from .._harness import Case, Metric, PreparedCase
from .._harness.declare.declaration import Declaration


def _of_one_shape(operator: type[Declaration], cases: list[Case]) -> list[Case]:
    """A case of changing shapes is about planning, which happens on the host."""
    return [case for case in cases if not case.variation.steps]


GPU_TIME = Metric(
    name="gpu_time",
    unit="seconds",
    asv_method="time_gpu_{direction}",
    devices=("cuda",),
    setup=PreparedCase.warm_up_on_gpu,
    measure=PreparedCase.run_batch,
    select_variants=_of_one_shape,
    shares_process=True,
    cost_ms=400,
)
