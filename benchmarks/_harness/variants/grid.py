"""The cases at the points of a grid, which `sweep` and `versus` pass as JSON in OPWATCH_SWEEP."""

import os
from functools import cache

from ..._contract import envvars
from ..._contract.sweep import KERNELS_MODULE, GridPoint, SweepRequest
from ..binding import bind, named_inputs
from ..declare.capacity import bytes_needed
from ..declare.cases import FULL, LAYOUTS, SMOKE, WIDE, Case
from ..declare.declaration import Declaration
from ..shape_rules import reshaped
from ..suite import name_in_suite

# A case that needs more is treated as those of the full tier are: it gets a process of its own, and an hour.
_LARGE_BYTES = 1 << 30
_parsed = cache(SweepRequest.from_json)


def is_requested() -> bool:
    return bool(os.environ.get(envvars.SWEEP))


def request() -> SweepRequest:
    return _parsed(os.environ[envvars.SWEEP]) if is_requested() else SweepRequest()


def cases_of(operator: type[Declaration]) -> list[Case]:
    module = name_in_suite(operator.__module__)
    if module != KERNELS_MODULE and f"{module}.{operator.__name__}" not in request().declarations:
        return []
    cases = [case_at(operator, point) for point in request().points]
    return list({case.label: case for case in cases}.values())


def case_at(operator: type[Declaration], point: GridPoint) -> Case:
    """What the point leaves open is taken from the declared case that is most like it."""
    if point.layout not in (None, *LAYOUTS):
        raise ValueError(f"'{point.layout}' is no layout. There are {', '.join(LAYOUTS)}")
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
    case = case.varied(is_uneven=operator.normalizes is True)
    return case.varied(tier=tier, laid_out=laid_out, swept_bytes=needed, is_forward_only=is_forward_only)
