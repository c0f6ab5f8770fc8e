"""Evaluates a declaration's reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..binding import bind, bind_implementation
from .tolerances import as_sequence


def evaluate_reference(
    reference: Any, parameters: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """Return the reference's outputs. A string names a NumPy function."""
    if isinstance(reference, str):
        call = bind_implementation(reference, np, {}, arrays)
    else:
        call = bind(reference, {**parameters, **arrays})
    # Some variants have values outside the function's domain on purpose.
    with np.errstate(all="ignore"):
        return [np.asarray(output) for output in as_sequence(call())]
