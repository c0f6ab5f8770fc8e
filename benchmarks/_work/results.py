"""Saves what a call has computed, so that the host can compare the two sides."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from .._contract.own_work import SavedResult
from .arrays import contents, is_array, on_host

_DEPTH = 5


def save_results(values: dict[str, Any], folder: Path) -> list[SavedResult]:
    """Describes each array or number among the values. An array goes into a file of NumPy's format."""
    saved: list[SavedResult] = []
    numpy = sys.modules.get("numpy")
    for label, value in (found for name, root in values.items() for found in contents(name, root, _DEPTH)):
        if numpy and (is_array(value) or isinstance(value, numpy.generic)):
            array, dtype = on_host(value)
            # Objects have no portable form, and a masked element has no meaningful value.
            if array.dtype.kind in "biufcmMSU":
                file = folder / f"{len(saved)}.npy"
                numpy.save(file, numpy.asarray(array.filled() if hasattr(array, "filled") else array))
                saved.append(SavedResult(label, dtype, file=str(file)))
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < sys.float_info.max):
            saved.append(SavedResult(label, "float" if isinstance(value, float) else "int", number=float(value)))
    return saved
