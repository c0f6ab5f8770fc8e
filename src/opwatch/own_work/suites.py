"""Writes the small benchmark folders through which workers run a user's own work."""

from collections.abc import Iterable
from pathlib import Path

from ..contract.own_work import RecordedCall
from ..system.files import write_atomically

TIMINGS, REPLAYS = "opwatch_timings", "opwatch_replays"
# The module in each of them, with which the names of its cases start.
MODULE = "work"
# The module that runs the work untimed. It is beside the timings, so that one parent's imports serve both.
INSPECTIONS = "inspections"

_PACKAGE = """\
import os
import sys
from importlib import import_module
from types import ModuleType

# Under this name, the catalogue's code can be imported and its benchmarks are not listed.
_catalogue = sys.modules[f"{__name__}._catalogue"] = ModuleType(f"{__name__}._catalogue")
_catalogue.__path__ = [os.environ["OPWATCH_CATALOGUE"]]


def opwatch_asv_name(name):
    # A benchmark of another harness has a name such as test_sum.py::test_sum.
    if "::" in name or name.endswith(".py"):
        return "work." + import_module(".work", __name__).opwatch_names[name]
    return name


def opwatch_broken_files():
    return getattr(sys.modules.get(f"{__name__}.work"), "opwatch_broken", [])
"""
_CLASSES = """\
import os

from ._catalogue._work.suites import {maker}

globals().update({maker}(os.path.dirname(__file__)))
"""
_PRELOAD = """\
from ._catalogue._frameworks import preload
from ._catalogue._work.side_setup import run_early_setup

preload()
run_early_setup()
# A library registers its operators as it is imported.
for module in {modules!r}:
    __import__(module)
"""
_RECORDED = """\
from {package}._recording import {names}

CALLS = [
{lines}]

globals().update(cases_for(__name__, {framework!r}, CALLS))
"""


def write_work_suite(folder: Path) -> None:
    """It holds nothing of the user's, whose arguments may be secrets."""
    makers = {MODULE: "timings", INSPECTIONS: "inspections"}
    _write_suite(folder / TIMINGS, {module: _CLASSES.format(maker=maker) for module, maker in makers.items()})


def write_replay_suite(folder: Path, framework: str, modules: list[str], calls: Iterable[RecordedCall]) -> Path:
    code = _PRELOAD.format(modules=modules) + recorded_code(framework, calls, "._catalogue")
    _write_suite(folder / REPLAYS, {MODULE: code})
    return folder / REPLAYS


def recorded_code(framework: str, calls: Iterable[RecordedCall], package: str = "") -> str:
    lines = "".join(f"    {call.source},\n" for call in calls)
    names = [name for name in ("Array", "Call", "Named") if f"{name}(" in lines]
    return _RECORDED.format(package=package, names=", ".join([*names, "cases_for"]), lines=lines, framework=framework)


def _write_suite(folder: Path, modules: dict[str, str]) -> None:
    for module, code in {"__init__": _PACKAGE, **modules}.items():
        write_atomically(folder / f"{module}.py", code, durable=False)
    # Python takes bytecode for current if the source has the same size and second.
    for stale in folder.glob("__pycache__/*.pyc"):
        stale.unlink(missing_ok=True)
