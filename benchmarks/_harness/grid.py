"""The cases of `opwatch sweep`, which passes its grid as JSON in OPWATCH_SWEEP."""

import json
import os
from typing import Any

from .binding import bind, named_inputs
from .capacity import bytes_needed
from .cases import FULL, SMOKE, Case
from .declaration import Declaration
from .shape_rules import reshaped
from .suite import family_of

# A case that needs more is treated as those of the full tier are: it gets a process of its own, and an hour.
_LARGE_BYTES = 1 << 30


def is_requested() -> bool:
    return bool(os.environ.get("OPWATCH_SWEEP"))


def cases_of(operator: type[Declaration]) -> list[Case]:
    request = json.loads(os.environ["OPWATCH_SWEEP"])
    if request["declaration"] != f"{family_of(operator.__module__)}.{operator.__name__}":
        return []
    cases = [_case_at(operator, point) for point in request["points"]]
    return list({case.label: case for case in cases}.values())


def _case_at(operator: type[Declaration], point: dict[str, Any]) -> Case:
    """What the point leaves open is taken from the declared case that is most like it."""
    shape = tuple(point["shape"] or ())
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in point["settings"].items()}
    seed = min(
        operator.cases_by_label.values(),
        key=lambda case: (
            bool(shape) and len(case.shape) != len(shape),
            case.tier in (SMOKE, FULL),
            -len(settings.keys() & case.parameters.keys()),
        ),
    )
    mode = point["mode"] or "train"
    case = reshaped(seed, shape or seed.shape, **settings).varied(
        dtype=point["dtype"] or seed.dtype,
        layout=point["layout"] or "contiguous",
        mode=mode,
        is_forward_only=mode == "inference",
        library_off=None,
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
    case = case.varied(laid_out=laid_out, swept_bytes=needed, is_forward_only=case.is_forward_only or has_ties)
    return case.varied(tier=FULL) if needed > _LARGE_BYTES else case
