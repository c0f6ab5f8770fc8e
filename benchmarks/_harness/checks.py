"""The correctness check: compares outputs with a float64 reference, and gradients with its finite differences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .normals import normal_chunks

# Relative error allowed for each dtype. Integers and booleans must be exact.
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}

# Finite-difference step: small enough to rarely cross a kink, large enough to keep seven digits in float64.
_STEP = 2.0**-30
_STEP_ROUNDOFF = 100 * float(np.finfo(np.float64).eps) / _STEP

Arrays = Mapping[str, np.ndarray]


class WrongAnswer(AssertionError):
    """The operator failed its check. The worker recognises this class by its name."""


def as_sequence(outputs: Any) -> Sequence[Any]:
    return outputs if isinstance(outputs, tuple | list) else [outputs]


def in_float64(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: a.astype(np.float64 if a.dtype.kind == "f" else a.dtype) for name, a in arrays.items()}


def check_outputs(outputs: Sequence[np.ndarray], references: Sequence[Any], tolerance: float) -> None:
    if len(outputs) != len(references):
        raise WrongAnswer(f"{len(outputs)} outputs, but the reference has {len(references)}")
    for number, (output, reference) in enumerate(zip(outputs, references, strict=True)):
        name = "output" if len(outputs) == 1 else f"output {number}"
        _check_output(name, output, np.asarray(reference), tolerance)


def _check_output(name: str, output: np.ndarray, reference: np.ndarray, tolerance: float) -> None:
    if output.shape != reference.shape:
        raise WrongAnswer(f"{name} has shape {output.shape}, but the reference has {reference.shape}")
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


def check_gradient_form(name: str, gradient: np.ndarray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if (gradient.shape, gradient.dtype) != (shape, dtype):
        raise WrongAnswer(
            f"the gradient of {name} is {gradient.dtype} of shape {gradient.shape}, "
            f"but {name} is {dtype} of shape {shape}"
        )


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
