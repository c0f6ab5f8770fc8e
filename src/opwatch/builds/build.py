import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..settings import Settings

PACKAGE = Path(__file__).parent.parent
# A wheel has the catalogue inside the package. A checkout has it at its root.
CATALOGUE = PACKAGE / "catalogue" if (PACKAGE / "catalogue").is_dir() else PACKAGE.parent.parent / "benchmarks"

_THREAD_VARIABLES = (
    "OPWATCH_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Build:
    """An interpreter and the variables under which it imports the code to measure. None unsets one."""

    label: str
    python: str
    variables: Mapping[str, str | None]


def suite_variables(settings: Settings) -> dict[str, str | None]:
    """Tell the operator suite what to measure. Another project's benchmarks run as asv runs them."""
    if settings.framework is None:
        return {}
    return {
        "OPWATCH_FRAMEWORK": settings.framework,
        "OPWATCH_CATALOGUE": str(CATALOGUE),
        "OPWATCH_REFEREE": sys.executable,
        **dict.fromkeys(_THREAD_VARIABLES, str(settings.threads)),
    }
