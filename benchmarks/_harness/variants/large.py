"""The rule that gives an operator one case that fills a GPU: a small case, its tile, repeated along the first axis."""

import math
import os
from typing import Any

import numpy as np

from ..._contract import envvars
from ..._frameworks import under_test
from ..._gpu.large_arrays import BLOCKS
from ..declare.cases import FULL, SMOKE, Case
from ..declare.declaration import Declaration
from ..declare.values import host_dtype
from ..shape_rules import reshaped

# About five times the L2 cache of an H100.
_DEFAULT_MEBIBYTES = 256
# A larger tile is cut down, since its float64 reference is most of the check's cost.
_TILE_ELEMENTS = 1 << 16


def large_cases_of(operator: type[Declaration]) -> list[Case]:
    """At most one of them runs. `operator.cases_by_label` must hold the declared cases."""
    declared, size = operator.large_case, _large_bytes()
    if declared is False or "cuda" not in under_test().devices:
        return []
    if not isinstance(declared, Case | bool):
        raise TypeError(f"`large_case` of {operator.__name__} must be True, False or a Case")
    cases = operator.cases_by_label.values() if declared is True else declared.as_listed(())
    seeds = [case for case in cases if case.tier != FULL and case.layout == "contiguous" and not case.library_off]
    seed = min(seeds, key=lambda case: case.tier == SMOKE, default=None)
    # A subclass inherits the attribute, and may have nothing that can be repeated.
    if seed is None or not seed.shape or list(seed.shape) != seed.dimensions or 0 in seed.shape:
        return []
    if seed.tier == SMOKE or seed.dtype == "bfloat16" or operator.in_place or operator.checked_through:
        return []
    row = math.prod(seed.shape[1:])
    rows = BLOCKS * max(1, min(seed.shape[0], _TILE_ELEMENTS // row) // BLOCKS)
    tile, tile_bytes = _with_rows(seed, rows), rows * row * np.dtype(host_dtype(seed.dtype)).itemsize
    usual, wanted = (max(2, round(one / tile_bytes)) for one in (_DEFAULT_MEBIBYTES << 20, size))
    if size and wanted == usual:
        return [repeated(tile, usual)]
    # The usual size stays in asv's grid, on no device, because asv drops the stored values of a case that leaves it.
    return [repeated(tile, usual, device="none"), *([repeated(tile, wanted)] if size else [])]


def repeated(tile: Case, repeats: int, device: str = "cuda") -> Case:
    return _with_rows(tile, repeats * tile.shape[0], tile=tile, only_device=device)


def _with_rows(case: Case, rows: int, **changes: Any) -> Case:
    return reshaped(case, (rows, *case.shape[1:])).varied(tier=case.tier, is_generated=False, **changes)


def _large_bytes() -> int:
    text = os.environ.get(envvars.LARGE_MB) or str(_DEFAULT_MEBIBYTES)
    if not text.isdecimal():
        raise ValueError(f"OPWATCH_LARGE_MB is '{text}', but must be a whole number of megabytes, or 0 for none")
    return int(text) << 20
