"""Keeps one NumPy under a whole history, since a change of NumPy would look like a change of the framework."""

from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .site_packages import installed_in, requirements_in, versions_required

# Each with the last minor version of Python that it is the default for. NumPy 1 is used wherever it has wheels, because
# PyTorch before 2.3 needs it. 2.1 can still promote types as 1 did.
_PINS = {"1.26.4": 12, "2.1.3": 13, "2.3.5": 99}


def pinned_numpy(python: str) -> str:
    return next(pin for pin, last_minor in _PINS.items() if Version(python).minor <= last_minor)


def numpy_required(site: Path, python: str) -> SpecifierSet:
    """The versions that all the packages of a build accept."""
    return versions_required("numpy", requirements_in(site), python)


def stand_in(required: SpecifierSet, python: str) -> str | None:
    """For a build that refuses the environment's NumPy. It is fixed too, so that all such builds get the same one."""
    has_wheels = (pin for pin, last_minor in _PINS.items() if Version(python).minor <= last_minor)
    # 2.3 has none for Python 3.10.
    usable = (pin for pin in has_wheels if Version(pin) < Version("2.3") or Version(python).minor > 10)
    return next((pin for pin in usable if required.contains(pin)), None)


def own_numpy_notice(site: Path, python: str, build_name: str) -> str | None:
    """What to tell the user of a build that runs on a NumPy of its own."""
    if (own := installed_in(site, "numpy")) is None:
        return None
    return (
        f"{build_name} needs numpy{numpy_required(site, python)}, so it runs on NumPy {own.version} and not on the "
        f"environment's. A change from a revision that doesn't may be NumPy's. To rule that out, set numpy to "
        f"{own.version} in the config's `matrix.req`."
    )
