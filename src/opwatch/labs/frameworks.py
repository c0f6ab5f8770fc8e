"""Builds several frameworks on this machine, for the commands that put them side by side."""

import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import replace

from ..builds.build import Build
from ..builds.builder import Builder
from ..builds.histories import open_history
from ..builds.targets import InterpreterTarget, resolve_target
from ..measure.discovery import declared_suite, describe_build
from ..model.suite import Suite
from ..project.config_files import project_for
from ..project.frameworks import FRAMEWORKS, framework_named
from ..project.project import Project
from ..system.console import say
from ..system.errors import OpwatchError


def build_frameworks(project: Project, wanted: Sequence[str]) -> dict[str, Build]:
    """Each of `wanted` is NAME or NAME=SIDE. With none, every framework that can be built here is.

    In a library's project, the side of its framework is a revision of the library, on the fixed framework.
    """
    builds = {}
    fixed = project.settings.framework if project.is_library else None
    for name, _, side in (one.partition("=") for one in wanted or sorted(FRAMEWORKS, key=lambda name: name != fixed)):
        framework = framework_named(name)
        try:
            own = project_for(framework, project)
            own.require_device()
            if name == fixed:
                builds[name] = _library_build(project, side or "HEAD").with_variables(OPWATCH_WITH_CATALOGUE="1")
                continue
            side = side or (sys.executable if importlib.util.find_spec(name) else "HEAD")
            builds[name] = Builder(own).build(resolve_target(own, open_history(own), side))
        except OpwatchError as error:
            if wanted or name == fixed:
                raise
            say(f"Going on without {name}: {error}")
    return builds


def tracked_suite(project: Project, **variables: str) -> Suite:
    """The benchmarks that the project tracks. Only a library is built for that, since its files import it."""
    if not project.is_library:
        return declared_suite(project.benchmark_dir, project.package, **variables)
    with project.exclusive(measures=False):
        return describe_build(_library_build(project, "HEAD").with_variables(**variables), project.benchmark_dir)


def _library_build(project: Project, side: str) -> Build:
    history = open_history(project)
    history.fetch()
    target = resolve_target(project, history, side)
    build = Builder(project).build(target)
    if isinstance(target, InterpreterTarget):
        return build
    return replace(build, label=f"{project.settings.framework_version}, with {project.package} {build.label}")


def catalogue_part(suite: Suite) -> Suite:
    """Without a library's own benchmarks, which mean nothing where the library is not installed."""
    return Suite.from_asv(suite.folder, (one.asv_entry for one in suite.benchmarks if not one.is_users_own))
