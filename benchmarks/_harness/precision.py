"""How close a `wide` case must come to its reference. The tolerance follows from the type and the length of the sum."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from . import checks
from .cases import Case
from .checks import WrongAnswer

_TOLERANCES = {**checks.TOLERANCES, "bfloat16": 3e-2, "complex128": checks.TOLERANCES["float64"]}
# The tolerances above allow for a sum this long. Rounding errors grow with the square root of the length.
_TERMS_ALLOWED_FOR = 4096
# With this limit, a result that is off by more than a tenth everywhere fails in every type.
_LOOSEST = 0.05


def tolerance(case: Case, terms: int) -> float:
    of_type = _TOLERANCES.get("bfloat16" if case.mode == "autocast" else case.dtype, _TOLERANCES["float32"])
    return min(of_type * math.sqrt(max(1, terms / _TERMS_ALLOWED_FOR)), _LOOSEST)


def widened(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inputs of a reference."""
    wide = checks.in_float64(arrays)
    return {name: array.astype(np.complex128) if array.dtype.kind == "c" else array for name, array in wide.items()}


def check_outputs(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray], case: Case, allowed: float) -> None:
    """With a pattern of values, NaN and infinity are right where the reference has them."""
    if case.pattern and [one.shape for one in outputs] == [one.shape for one in references]:
        pairs = [_finite_part(*pair, case.pattern) for pair in zip(outputs, references, strict=True)]
        outputs, references = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    checks.check_outputs(outputs, references, allowed)


def _finite_part(output: np.ndarray, reference: np.ndarray, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    if output.dtype.kind != "f" or reference.dtype.kind != "f":
        return output, reference
    with np.errstate(all="ignore"):
        # A number that is too large for the output's type is infinite there. One near the limit may be, too.
        narrow = (reference * np.where(np.isinf(output), 2, 1)).astype(output.dtype)
        is_special = ~np.isfinite(narrow)
        is_matched = (output == narrow) | (np.isnan(output) & np.isnan(narrow))
        if (wrong := is_special & ~is_matched).any():
            raise WrongAnswer(f"the output is {output[wrong][0]:.7g} where the reference is {narrow[wrong][0]}")
        # Beside the other elements, any error in these would pass, and flushing them to zero is a way to be fast.
        limits = np.finfo(output.dtype)
        is_far = np.abs(output - reference) > np.abs(reference) / 2 + 8 * limits.tiny * limits.eps
        if pattern == "subnormal" and (wrong := is_far & (np.abs(reference) < limits.tiny) & (reference != 0)).any():
            raise WrongAnswer(f"the output is {output[wrong][0]:.7g} where the reference is {reference[wrong][0]:.7g}")
        # Otherwise the largest elements would set the tolerance of all the others.
        scale = np.maximum(np.abs(reference), 1) if pattern == "wide_range" else 1
        return np.where(is_special, 0, output / scale), np.where(is_special, 0, reference / scale)


def check_kinds(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray], dtype: str) -> None:
    """For integer and boolean inputs. Frameworks promote them to different widths, so only the kind must match."""
    for output, reference in zip(outputs, references, strict=True):
        if output.dtype.name != dtype and output.dtype.kind.replace("u", "i") != reference.dtype.kind.replace("u", "i"):
            raise WrongAnswer(f"the output has the type {output.dtype.name}, but the reference {reference.dtype.name}")
