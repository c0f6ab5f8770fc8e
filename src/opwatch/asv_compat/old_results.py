"""Reads what years of asv's own runs leave behind: an older format, odd values and failed builds."""

import contextlib
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from asv.results import Results
from asv.util import UserError, is_na

from ..system.files import Damaged

# The format of result files before asv 0.5.
_OLD_FORMAT = 1
NOTHING_RAN = "asv stored a failure for every benchmark, as it does when a commit does not build"


def in_current_format(path: Path, data: Any) -> Any:
    """A result file's JSON, as `asv update` would write it. The file does not change. Raises Damaged."""
    if not isinstance(data, dict) or data.get("version") != _OLD_FORMAT:
        return data
    try:
        return {**Results.update_to_2(data), "version": Results.api_version}
    except (UserError, ValueError, TypeError, AttributeError, LookupError) as error:
        raise Damaged(path, str(error).rpartition(": ")[2]) from error


def ran_nothing(stored: Mapping[str, Any]) -> bool:
    """asv does not record a failed build. But a benchmark that failed by itself has a duration, and these have none."""
    for row in stored["results"].values():
        cells = dict(zip(stored["result_columns"], row, strict=False))
        if cells.get("duration") is not None or not all(map(is_na, cells.get("result") or ())):
            return False
    return True


def as_floats(values: Sequence[Any]) -> np.ndarray:
    """NaN for whatever a float can't hold. A `track_` benchmark may return any JSON value."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with contextlib.suppress(OverflowError):
            return np.fromiter(values, float, len(values))
    fits = (isinstance(one, int | float) and abs(one) <= sys.float_info.max for one in values)
    return np.array([one if it_fits else math.nan for one, it_fits in zip(values, fits, strict=True)], float)
