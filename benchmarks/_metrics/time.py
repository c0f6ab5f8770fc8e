"""Steady-state time of one call. `Operator` holds asv's sampling attributes, so a declaration can override them."""

from .._harness import Metric, PreparedCase

TIME = Metric(
    name="time",
    unit="seconds",
    asv_method="time_{direction}",
    setup=PreparedCase.warm_up,
    measure=PreparedCase.run_batch,
    select_variants=lambda operator, cases: cases,
    series_version=lambda version, name: version,
    shares_process=True,
    cost_ms=400,
)
