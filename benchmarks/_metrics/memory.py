"""Peak memory that one call uses beyond its inputs."""

from .._harness import Metric, PreparedCase

# A smaller peak is mostly the interpreter's own objects.
_LEAST_BYTES = 64 << 10


def _peak_bytes(case: PreparedCase, direction: str) -> int:
    call = case.call(direction)
    # Fill the framework's caches first, so that they don't count.
    if not case.is_warm(direction):
        call()
        call()
    return max(case.framework.peak_bytes(call), _LEAST_BYTES)


MEMORY = Metric(
    name="memory",
    unit="bytes",
    asv_method="track_{direction}_memory",
    measure=_peak_bytes,
    is_exact=True,
    shares_process=True,
    cost_ms=30,
)
