"""The frameworks that the check runs: the installed ones, and the releases of Chainer that came with the wheels."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from opwatch.builds.build import Build
from opwatch.builds.environments.installed import installed_build
from opwatch.contract import CATALOGUE
from opwatch.measure.discovery import describe_build
from opwatch.model.case import Case
from opwatch.project.settings import Settings
from opwatch.system.errors import OpwatchError

from . import WHEELS, WORK

# Before and after the pull request of the first workload, and the last.
CHAINER_RELEASES = ("2.0.2", "2.1.0", "7.8.1")


def build_of(framework: str, chainer_release: str = CHAINER_RELEASES[-1]) -> Build:
    build = replace(installed_build(sys.executable, Settings(framework=framework)), label=framework)
    folders = [WORK / "packages" / framework]
    if framework == "chainer":
        build = replace(build, label=f"chainer {chainer_release}")
        folders.insert(0, _unpacked_chainer(chainer_release))
    elif importlib.util.find_spec(framework) is None:
        raise OpwatchError(f"{framework} is not installed in {sys.executable}")
    path = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))
    # Bytecode is always cached. Otherwise every new worker would compile the suite again.
    return build.with_variables(PYTHONPATH=path, PYTHONDONTWRITEBYTECODE=None)


def _unpacked_chainer(release: str) -> Path:
    archive, folder = WHEELS / f"chainer-{release}.zip", WORK / "packages" / f"chainer-{release}"
    if not archive.exists():
        raise OpwatchError(f"{archive.name} is missing. `make gpu-wheels` fetches it")
    if not folder.exists():
        shutil.unpack_archive(archive, folder)
    return folder


def cases_of(build: Build, is_wanted: Callable[[Case], bool]) -> Sequence[Case]:
    suite = describe_build(build, CATALOGUE)
    if suite.broken:
        raise OpwatchError(suite.import_errors[0])
    return [case for case in suite.cases if is_wanted(case)]
