"""What has to be learned from the sides' builds before a user's own work can run on them."""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from ..builds.build import Build
from ..builds.contents import Contents, installed_at, missing_modules
from ..builds.environments.site_packages import requirements_in
from ..builds.uv import InstallRequest
from ..builds.virtualenvs import Virtualenvs
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project
from ..system.errors import OpwatchError
from .code import WorkCode
from .distributions import distribution_of, installable

# A wheel may ship these by accident.
_NOT_PACKAGES = {"test", "tests", "benchmarks", "docs", "examples", "conftest", "setup"}


def modules_under_test(project: Project, builds: Sequence[Build]) -> tuple[str, ...]:
    """The import names of the code in which the sides can differ."""
    if not project.is_any_package:
        return (project.package,)
    if root := builds[-1].root:
        packages = list(installed_at([root]).values())
    else:
        sides = [Contents.of(build) for build in builds]
        names = {project.package}
        if not project.package:
            # These may differ though their metadata is the same.
            names = {*sides[0].differing_from(sides[-1]), *FRAMEWORKS}
            names |= {name for side in sides for name, one in side.packages.items() if one.origin}
        packages = [side.packages[name] for side in sides for name in names if name in side.packages]
    modules = {module for one in packages for module in one.modules} - _NOT_PACKAGES
    return tuple(sorted(modules)) or (project.package.replace("-", "_"),) * bool(project.package)


def packages_to_add(project: Project, code: WorkCode, build: Build, python: str) -> dict[str, str]:
    """By module: the packages that the work imports, and that this build lacks."""
    wanted = code.required_imports(but=(own := modules_under_test(project, [build])))
    if build.root:
        # A part of a library may need one of the library's extras.
        declared = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in requirements_in(build.root)}
        wanted |= {name for name in code.required_imports(own, build.root) if distribution_of(name) in declared}
    wanted -= set(project.framework.further_modules if project.framework else ())
    # A tensor is saved and replayed as an array.
    wanted |= {"numpy"} if project.framework_in_use else set()
    return installable([name for name in missing_modules(build, wanted) if not code.may_find_nearby(name)], python)


def require_modules(build: Build, added: dict[str, str]) -> None:
    for module in missing_modules(build, added):
        raise OpwatchError(f"The package {added[module]} has no module {module}. Name the right one with --with.")


def pytest_for(project: Project, build: Build) -> Path | None:
    """A folder with pytest, if the build has none. A user's environment is never given one."""
    if not missing_modules(build, ["pytest"]):
        return None
    virtualenvs = Virtualenvs(project, str(Path(build.python).resolve()), Contents.of(build).python_version)
    python = virtualenvs.with_exactly(virtualenvs.resolve(InstallRequest(["pytest"])), "pytest")
    return next(Path(python).parent.parent.glob("lib/python*/site-packages"))
