"""The cases of `opwatch sweep`, which passes its grid as JSON in OPWATCH_SWEEP."""

import os

from ..._contract import envvars
from ..._contract.sweep import GridPoint, SweepRequest
from ..binding import bind, named_inputs
from ..declare.capacity import bytes_needed
from ..declare.cases import FULL, SMOKE, WIDE, Case
from ..declare.declaration import Declaration
from ..shape_rules import reshaped
from ..suite import name_in_suite

# A case that needs more is treated as those of the full tier are: it gets a process of its own, and an hour.
_LARGE_BYTES = 1 << 30


def is_requested() -> bool:
    return bool(os.environ.get(envvars.SWEEP))


def cases_of(operator: type[Declaration]) -> list[Case]:
    request = SweepRequest.from_json(os.environ[envvars.SWEEP])
    if request.declaration != f"{name_in_suite(operator.__module__)}.{operator.__name__}":
        return []
    cases = [_case_at(operator, point) for point in request.points]
    return list({case.label: case for case in cases}.values())


def _case_at(operator: type[Declaration], point: GridPoint) -> Case:
    """What the point leaves open is taken from the declared case that is most like it."""
    shape = tuple(point.shape or ())
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in point.settings.items()}
    seed = min(
        operator.cases_by_label.values(),
        key=lambda case: (
            bool(shape) and len(case.shape) != len(shape),
            case.tier in (SMOKE, FULL),
            -len(settings.keys() & case.parameters.keys()),
        ),
    )
    mode = point.mode or "train"
    case = reshaped(seed, shape or seed.shape, **settings).varied(
        dtype=point.dtype or seed.dtype,
        layout=point.layout or "contiguous",
        mode=mode,
    )
    try:
        inputs = bind(operator.inputs, case.values)()
        needed = bytes_needed(operator, case.dtype, case.values, inputs)
    except Exception as error:
        raise ValueError(f"{operator.name} can't take {case.label}: {error}") from None
    laid_out = ("x",) if "x" in inputs else tuple(named_inputs(operator.implementation_here(), inputs)[:1])
    least = {"transposed": 2, "broadcast": 2, "channels_last": 3}.get(case.layout, 0)
    if any(len(inputs[name].shape) < least for name in laid_out):
        raise ValueError(f"the layout {case.layout} needs at least {least} axes, unlike {case.work}")
    has_ties = case.dtype.endswith("float16") and any(spec.is_distinct for spec in inputs.values())
    tier, is_forward_only = FULL if needed > _LARGE_BYTES else WIDE, mode == "inference" or has_ties
    return case.varied(tier=tier, laid_out=laid_out, swept_bytes=needed, is_forward_only=is_forward_only)
