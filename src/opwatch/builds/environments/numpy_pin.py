"""Keeps one NumPy under a whole history, since a change of NumPy would look like a change of the framework."""

from pathlib import Path

from packaging.specifiers import SpecifierSet

from ...system.errors import OpwatchError
from ...system.python_versions import numbers_of
from .site_packages import installed_in, requirements_in, versions_required

# Each with the minor versions of Python that it has wheels for. A Python gets the first that fits. NumPy 1 is used
# wherever it can be, because PyTorch before 2.3 needs it. 2.1 can still promote types as 1 did.
_PINS = {"1.26.4": range(9, 13), "2.1.3": range(10, 14), "2.3.5": range(11, 15), "2.5.5": range(12, 16)}


def pinned_numpy(python: str) -> str:
    if pins := _pins_for(python):
        return pins[0]
    raise OpwatchError(f"opwatch has no default NumPy for Python {python}. Name one in the config's `matrix.req`.")


def _pins_for(python: str) -> list[str]:
    return [pin for pin, minors in _PINS.items() if numbers_of(python)[1] in minors]


def numpy_required(site: Path, python: str) -> SpecifierSet:
    """The versions that all the packages of a build accept."""
    return versions_required("numpy", requirements_in(site), python)


def stand_in(required: SpecifierSet, python: str) -> str | None:
    """For a build that refuses the environment's NumPy. It is fixed too, so that all such builds get the same one."""
    return next((pin for pin in _pins_for(python) if required.contains(pin)), None)


def own_numpy_notice(site: Path, python: str, build_name: str) -> str | None:
    """What to tell the user of a build that runs on a NumPy of its own."""
    if (own := installed_in(site, "numpy")) is None:
        return None
    return (
        f"{build_name} needs numpy{numpy_required(site, python)}, so it runs on NumPy {own.version} and not on the "
        f"environment's. A change from a revision that doesn't may be NumPy's. To rule that out, set numpy to "
        f"{own.version} in the config's `matrix.req`."
    )
