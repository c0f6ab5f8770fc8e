"""The correctness check: compares outputs with a float64 reference, and gradients with its finite differences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .inputs import generator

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
    return {name: a.astype(np.float64) if a.dtype.kind == "f" else a for name, a in arrays.items()}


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


def check_gradients(
    gradients: Mapping[str, np.ndarray],
    output_gradient: np.ndarray,
    reference: Callable[[Arrays], np.ndarray],
    arrays: Arrays,
    tolerance: float,
) -> None:
    """Compare each gradient with the reference's finite difference along random directions.

    The directions are standard normal, so the mismatch is about as large as the norm of the gradient's error.
    """
    centre = reference(arrays)
    roundoff = _STEP_ROUNDOFF * _norm(output_gradient * centre)
    for name, gradient in gradients.items():
        rng = generator(f"direction of {name}")
        agreements, misses = 0, 0
        # Best of three, because one direction may cross a kink.
        while agreements < 2:
            direction = rng.standard_normal(gradient.shape, np.float32).astype(np.float64)
            actual = float(np.vdot(direction, gradient))
            direction *= _STEP
            direction += arrays[name]
            terms = output_gradient * (reference({**arrays, name: direction}) - centre) / _STEP
            expected = float(terms.sum())
            if abs(actual - expected) <= 3 * tolerance * max(_norm(gradient), _norm(terms)) + roundoff:
                agreements += 1
            elif (misses := misses + 1) == 2:
                raise WrongAnswer(
                    f"the gradient of {name} is wrong: along a random direction it gives {actual:.7g}, "
                    f"but the reference's finite difference is {expected:.7g}"
                )


def _norm(array: np.ndarray) -> float:
    wide = np.asarray(array, np.result_type(array, np.float64))
    norm = float(np.linalg.norm(wide.ravel()))
    # An infinite tolerance would accept anything.
    return norm if np.isfinite(norm) else 0.0
