"""Compares what two sides have computed. With no reference, only a difference beyond rounding can be reported."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..model.work_report import ResultCheck

# For each type: the share of an array's largest value that rounding may explain, and a difference too small to count.
# The share is about the square root of the type's precision, since a model's rounding errors add up.
_HALF, _SINGLE, _DOUBLE = (5e-2, 1e-3), (1e-3, 1e-6), (1e-7, 1e-13)
# Python's own float may have come from a single-precision array.
_TOLERANCES = {"float32": _SINGLE, "complex64": _SINGLE, "float": _SINGLE, "int": (0, 0)}


class Output(NamedTuple):
    dtype: str
    values: np.ndarray


def check_results(base: Mapping[str, Output], head: Mapping[str, Output]) -> tuple[ResultCheck, list[str]]:
    """Also returns the labels of those that differ."""
    differences, largest = {}, 0.0
    for label in dict.fromkeys([*base, *head]):
        if label not in base or label not in head:
            differences[label] = f"only the {'base' if label in base else 'head'} returns or changes {label}"
        elif isinstance(found := _difference(base[label], head[label]), str):
            differences[label] = f"{label} {found}"
        else:
            largest = max(largest, found)
    count = len({*base, *head})
    check = ResultCheck(compared=count, largest_difference=largest, differences=tuple(differences.values()))
    return check, list(differences)


def _difference(base: Output, head: Output) -> str | float:
    """Words for a real difference. Otherwise the size of the rounding, as a share of the largest value."""
    old, new = base.values, head.values
    if old.shape != new.shape:
        return f"has the shape {old.shape} on the base and {new.shape} on the head"
    if base.dtype != head.dtype:
        return f"is {base.dtype} on the base and {head.dtype} on the head"
    if old.dtype.kind not in "fc":
        unequal = np.count_nonzero((old != new) & ((old == old) | (new == new)))
        return f"differs in {unequal} of {old.size} values" if unequal else 0.0
    is_finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~is_finite], new[~is_finite], equal_nan=True):
        return "has NaN or infinity in other places"
    wide = np.promote_types(old.dtype, np.float64)
    old, new = old[is_finite].astype(wide), new[is_finite].astype(wide)
    is_double = base.values.real.itemsize >= 8 and base.dtype not in _TOLERANCES
    share, least = _DOUBLE if is_double else _TOLERANCES.get(base.dtype, _HALF)
    with np.errstate(over="ignore"):
        gap = float(np.abs(old - new).max(initial=0))
    scale = float(max(np.abs(old).max(initial=0), np.abs(new).max(initial=0)))
    if gap > max(share * scale, least):
        return f"differs by up to {gap:.3g}, where its largest value is {scale:.3g}"
    return min(gap / scale, share) if scale else 0.0
