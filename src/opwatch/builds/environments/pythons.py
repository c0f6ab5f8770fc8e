"""Reads a row of the config's matrix: its Python, and its packages."""

import sys
from collections.abc import Mapping

import python_discovery

from ...system.errors import OpwatchError
from ...system.python_versions import HOST_PYTHON, is_python_version


def find_python(python: str) -> str:
    if python == HOST_PYTHON:
        return sys.executable
    found = python_discovery.get_interpreter(python) if is_python_version(python) else None
    if found is None or found.executable is None:
        raise OpwatchError(f"Python {python} is not installed, or not on PATH. opwatch itself runs on {HOST_PYTHON}.")
    return str(found.executable)


def pinned_requirements(pins: Mapping[str, str]) -> list[str]:
    """As lines of a requirements file."""
    return [name.removeprefix("pip+") + (f"=={pin}" if pin[:1].isdigit() else pin) for name, pin in pins.items()]
