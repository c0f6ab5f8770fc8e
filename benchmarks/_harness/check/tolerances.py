"""How close an answer must come to the float64 reference: its values, its types, and its gradients."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..declare.cases import Case
from ..declare.normals import normal_chunks

# Relative error allowed for each dtype. Integers and booleans must be exact.
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
_WIDE_TOLERANCES = {**TOLERANCES, "bfloat16": 3e-2, "complex128": TOLERANCES["float64"]}
# The tolerances above allow for a sum this long. Rounding errors grow with the square root of the length.
_TERMS_ALLOWED_FOR = 4096
# With this limit, a result that is off by more than a tenth everywhere fails in every type.
LOOSEST = 0.05

# Finite-difference step: small enough to rarely cross a kink, large enough to keep seven digits in float64.
_STEP = 2.0**-30
_STEP_ROUNDOFF = 100 * float(np.finfo(np.float64).eps) / _STEP

Arrays = Mapping[str, np.ndarray]


class WrongAnswer(AssertionError):
    """The operator failed its check. The worker recognises this class by its name."""


@contextmanager
def saying(when: str) -> Iterator[None]:
    """Start the message of a wrong answer with when it was found."""
    try:
        yield
    except WrongAnswer as error:
        raise WrongAnswer(f"{when}, {error}") from None


def as_sequence(outputs: Any) -> Sequence[Any]:
    return outputs if isinstance(outputs, tuple | list) else [outputs]


def widened(arrays: Arrays) -> dict[str, np.ndarray]:
    """Copies in double precision, as the inputs of a reference."""
    double = {"f": "float64", "c": "complex128"}
    return {name: array.astype(double.get(array.dtype.kind, array.dtype)) for name, array in arrays.items()}


def tolerance_of(case: Case, terms: int) -> float:
    """In the `wide` tier and in bfloat16 it grows with `terms`, the length of the longest sum."""
    if not case.is_wide and case.dtype != "bfloat16":
        return TOLERANCES.get(case.dtype, TOLERANCES["float32"])
    dtype = "bfloat16" if case.variation.mode == "autocast" else case.dtype
    of_type = _WIDE_TOLERANCES.get(dtype, TOLERANCES["float32"])
    return min(of_type * math.sqrt(max(1, terms / _TERMS_ALLOWED_FOR)), LOOSEST)


def check_outputs(
    outputs: Sequence[np.ndarray], references: Sequence[Any], tolerance: float, pattern: str | None = None
) -> None:
    """With a `pattern` of input values, NaN and infinity are right where the reference has them."""
    if len(outputs) != len(references):
        raise WrongAnswer(f"{len(outputs)} outputs, but the reference has {len(references)}")
    for number, (output, reference) in enumerate(zip(outputs, references, strict=True)):
        name = "output" if len(outputs) == 1 else f"output {number}"
        _check_output(name, output, np.asarray(reference), tolerance, pattern)


def _check_output(name: str, output: np.ndarray, reference: np.ndarray, tolerance: float, pattern: str | None) -> None:
    if output.shape != reference.shape:
        raise WrongAnswer(f"{name} has shape {output.shape}, but the reference has {reference.shape}")
    if pattern and output.dtype.kind == reference.dtype.kind == "f":
        output, reference = _finite_part(output, reference, pattern)
    if reference.dtype.kind in "fc":
        # Allow for the output's RMS too: an element near zero may be a sum of large terms that cancel.
        typical = _norm(reference) / max(reference.size, 1) ** 0.5
        right = np.abs(output - reference) <= tolerance * (np.abs(reference) + typical)
    else:
        right = output == reference
    if not np.all(right):
        where = tuple(int(i) for i in np.unravel_index(np.argmin(right), reference.shape))
        raise WrongAnswer(
            f"{name} is wrong in {reference.size - np.count_nonzero(right)} of {reference.size} places: "
            f"at {where} it is {output[where]:.7g}, but the reference is {reference[where]:.7g}"
        )


def _finite_part(output: np.ndarray, reference: np.ndarray, pattern: str) -> tuple[np.ndarray, np.ndarray]:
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


def check_dtypes(
    outputs: Sequence[np.ndarray],
    references: Sequence[np.ndarray],
    case_dtype: str,
    inputs: Sequence[np.dtype[Any]],
    declared: Sequence[str],
) -> None:
    for number, (output, reference) in enumerate(zip(outputs, references, strict=True)):
        allowed = declared or _natural_dtypes(reference.dtype, np.dtype(case_dtype), inputs)
        if output.dtype.name not in allowed:
            name = "output" if len(outputs) == 1 else f"output {number}"
            advice = "" if declared else ". If it is meant to, declare `output_dtypes`"
            raise WrongAnswer(f"{name} has the type {output.dtype.name}, not {' or '.join(allowed)}{advice}")


def _natural_dtypes(reference: np.dtype[Any], case: np.dtype[Any], inputs: Sequence[np.dtype[Any]]) -> list[str]:
    """The types that an output may have when the declaration names none."""
    if reference.kind == "b":
        return ["bool"]
    if reference.kind in "iu":
        # Frameworks differ in the width of an index, but integer arithmetic has NumPy's type.
        return [reference.name] if case.kind in "iu" else sorted({"int32", "int64", reference.name})
    if reference.kind not in "fc":
        return [reference.name]
    floats = [dtype for dtype in inputs if dtype.kind in "fc"]
    sources = [case] if case in floats else floats or [np.dtype("float32"), np.dtype("float64"), case]
    reals = {np.finfo(dtype).dtype for dtype in sources if dtype.kind in "fc"}
    return sorted({(np.result_type(real, np.complex64) if reference.kind == "c" else real).name for real in reals})


def check_gradients(
    passes: Sequence[tuple[np.ndarray, Arrays]],
    reference: Callable[[Arrays], np.ndarray],
    arrays: Arrays,
    tolerance: float,
) -> None:
    """Compare each gradient with the reference's finite difference along random directions.

    Each of `passes` is an output gradient and the gradients that it gave. They share the reference's evaluations.
    The directions are standard normal, so the mismatch is about as large as the norm of the gradient's error.
    """
    centre = reference(arrays)
    roundoffs = [_STEP_ROUNDOFF * _norm(output_gradient * centre) for output_gradient, _ in passes]
    for name in passes[0][1]:
        gradients = [one[name] for _, one in passes]
        norms = [_norm(gradient) for gradient in gradients]
        directions = normal_chunks(f"direction of {name}", arrays[name].size)
        agreements, misses = 0, 0
        # Best of three, because one direction may cross a kink.
        while agreements < 2:
            direction = next(directions).reshape(arrays[name].shape).astype(np.float64)
            actuals = [float(np.vdot(direction, gradient)) for gradient in gradients]
            direction *= _STEP
            direction += arrays[name]
            change = reference({**arrays, name: direction}) - centre
            del direction
            for (output_gradient, _), actual, norm, roundoff in zip(passes, actuals, norms, roundoffs, strict=True):
                terms = output_gradient * change
                expected = float(terms.sum()) / _STEP
                allowed = 3 * tolerance * max(norm, _norm(terms) / _STEP) + roundoff
                del terms
                if not abs(actual - expected) <= allowed:
                    if (misses := misses + 1) == 2:
                        raise WrongAnswer(
                            f"the gradient of {name} is wrong: along a random direction it gives {actual:.7g}, "
                            f"but the reference's finite difference is {expected:.7g}"
                        )
                    break
            else:
                agreements += 1
            del change


def _norm(array: np.ndarray) -> float:
    wide = np.asarray(array, np.result_type(array, np.float64))
    norm = float(np.linalg.norm(wide.ravel()))
    # An infinite tolerance would accept anything.
    return norm if np.isfinite(norm) else 0.0
