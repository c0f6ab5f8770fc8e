"""The bytes that one call takes and returns, from which `opwatch sweep` computes GB/s."""

from .._harness import Metric
from .._harness.asv.effort import bytes_moved

TRAFFIC = Metric(
    name="traffic",
    unit="bytes",
    asv_method="track_{direction}_traffic",
    select_cases=lambda operator, cases: (),
    select_variants=lambda operator, cases: [case for case in cases if case.variation.swept_bytes is not None],
    measure=bytes_moved,
    is_exact=True,
    shares_process=True,
)
