"""`opwatch list`: show the catalogue, whichever frameworks are installed, or a project's own benchmarks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from asv.util import UserError

from ..builds.targets import RevisionTarget
from ..contract import envvars
from ..contract.messages import BrokenModule
from ..labs import open_lab
from ..labs.protocol import Lab
from ..measure.discovery import declared_suite, declared_suites, select
from ..model.case import Case
from ..model.families import families_of
from ..model.selection import Selection
from ..model.suite import Suite
from ..own_work.opening import open_work_lab
from ..own_work.work import OwnWork
from ..project.frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS
from ..project.project import Project
from ..report.catalogue import Catalogue, cases_text, catalogue_json, operators_text
from ..report.output import write_json
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .frameworks import catalogue_part

# By the name of the framework. The benchmarks of another asv project belong to none.
_Suites = Mapping[str | None, Suite]


def list_cases(
    project: Project,
    framework: str | None,
    selection: Selection,
    json_file: Path | None = None,
    every_case: bool = False,
    work: OwnWork | None = None,
) -> ExitCode:
    frameworks = [framework] if framework else list(FRAMEWORKS)
    suites: _Suites
    if work:
        with open_work_lab(project, work) as lab:
            suites = {None: _newest_suite(lab)}
    elif project.is_library:
        suites = _library_suites(project, framework)
    else:
        suites = _operator_suites(project, frameworks) if project.framework else _own_suites(project, frameworks)
    catalogue, import_errors = _select_from(suites, selection)
    families = families_of(case for suite in suites.values() for case in suite.cases)
    show(cases_text(catalogue) if every_case else operators_text(catalogue, families))
    write_json(json_file, catalogue_json(catalogue, families))
    for error in import_errors:
        say(error)
    return ExitCode.COULD_NOT_MEASURE if import_errors else ExitCode.OK


def read_catalogue(folder: Path, frameworks: Iterable[str], selection: Selection) -> tuple[Catalogue, list[str]]:
    """The selected cases, and the errors of any files that can't be imported. Nothing is built."""
    return _select_from(_declared_suites(folder, frameworks), selection)


def _declared_suites(folder: Path, frameworks: Iterable[str]) -> dict[str | None, Suite]:
    names = list(frameworks)
    return dict(zip(names, declared_suites(folder, names), strict=True))


def _select_from(suites: _Suites, selection: Selection) -> tuple[Catalogue, list[str]]:
    owners: dict[Case, list[str]] = defaultdict(list)
    for framework, suite in suites.items():
        for case in suite.cases:
            owners[case] += [framework] if framework else []
    import_errors = list(dict.fromkeys(error for suite in suites.values() for error in suite.import_errors))
    if import_errors and not owners:
        raise OpwatchError("\n".join(import_errors))
    try:
        selected = select(selection, sorted(owners, key=lambda case: case.benchmark.name))
    except OpwatchError as error:
        # The case that was asked for may be in one of these files.
        raise OpwatchError("\n".join([*import_errors, str(error)])) from None
    return {case: owners[case] for case in selected}, import_errors


def _operator_suites(project: Project, frameworks: Iterable[str]) -> _Suites:
    """A user's file may import the project's framework at its top. It is then listed for that framework alone."""
    suites = _declared_suites(project.benchmark_dir, frameworks)
    bare = suites.get(project.package)
    # A framework may be gigabytes to download, so a misspelt import is no reason to build it.
    if bare is None or not any(_is_mended_by_build(one, project) for one in bare.broken):
        return suites
    built = suites[project.package] = _in_a_build(project) or bare
    mended = {one.module for one in bare.broken} - {one.module for one in built.broken}
    return {
        name: replace(suite, broken=tuple(one for one in suite.broken if one.module not in mended))
        for name, suite in suites.items()
    }


def _library_suites(project: Project, framework: str | None) -> _Suites:
    """The project's own cases, which are those that it tracks. Naming a framework adds its part of the catalogue."""
    fixed, folder = str(project.settings.framework), project.benchmark_dir
    if framework not in (None, fixed):
        return {framework: catalogue_part(declared_suite(folder, framework))}
    own = declared_suite(folder, fixed, **{envvars.LIBRARY: project.package})
    if any(one.needs_build for one in own.broken):
        own = _in_a_build(project) or own
    if not own.cases and not own.broken:
        say(f"{folder} has no benchmark of {project.package} yet. These are the operators that it can join.")
    elif framework is None:
        return {fixed: own}
    joined = own.joined_with(catalogue_part(declared_suite(folder, fixed)))
    return {fixed: replace(joined, broken=own.broken)}


def _is_mended_by_build(broken: BrokenModule, project: Project) -> bool:
    return broken.needs_build and (f"'{project.package}" in broken.reason or bool(project.conf.matrix))


def _own_suites(project: Project, frameworks: Iterable[str]) -> _Suites:
    """The benchmarks of a config that names no framework."""
    if not project.benchmark_dir.is_dir():
        raise OpwatchError(f"The benchmark folder {project.benchmark_dir} is missing. Check `benchmark_dir`.")
    try:
        bare = declared_suite(project.benchmark_dir, DEFAULT_FRAMEWORK.name)
    except OpwatchError:
        # An import ended the process, as some do when the project is not installed.
        if built := _in_a_build(project):
            return {None: built}
        raise
    if any(case.operator for case in bare.cases):
        return _declared_suites(project.benchmark_dir, frameworks)
    # Without the project and its variables, an import can fail in any way. Only bad syntax is sure to stay.
    if all(one.reason.startswith(("SyntaxError", "IndentationError")) for one in bare.broken):
        return {None: bare}
    return {None: _in_a_build(project) or bare}


def _newest_suite(lab: Lab) -> Suite:
    lab.history.fetch()
    return lab.discover([RevisionTarget.at(lab.history, lab.history.resolve(None))])


def _in_a_build(project: Project) -> Suite | None:
    """The suite in a build of the newest revision. If that can't be made, says why and returns None."""
    say(f"Some benchmarks can't be imported without {project.conf.project}, so they are listed in a build of it.")
    try:
        with open_lab(project) as lab:
            return _newest_suite(lab)
    except UserError as error:
        say(str(error))
        return None
