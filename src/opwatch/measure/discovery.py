"""Lists the benchmarks of a folder, and selects cases from them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

from asv.benchmarks import Benchmarks

from ..builds.build import Build
from ..contract import CATALOGUE, envvars
from ..contract.messages import Coverage, Watch
from ..model.case import Case
from ..model.measurement import CaseFailed, Failure
from ..model.selection import Selection
from ..model.suite import Suite
from ..system.console import say
from ..system.errors import BuildError, OpwatchError
from ..system.nvml import gpus
from .client import Worker
from .options import WorkerOptions

# How many revisions are built, at most, in search of one in which every file can be imported.
BUILDS_TO_TRY = 3


def describe_each(
    workers: Sequence[Worker], folder: Path, watches: Sequence[Watch] | None = None
) -> list[Suite | Failure]:
    """The workers import their frameworks at the same time. With a watch for each, the imports are traced."""
    Benchmarks.check_tree(str(folder))
    for position, worker in enumerate(workers):
        worker.start_describing(watches[position] if watches else None)
    suites: list[Suite | Failure] = []
    for worker in workers:
        try:
            suites.append(worker.finish_describing())
        except CaseFailed as error:
            suites.append(error.failure)
    return suites


def require_loaded(suite: Suite | Failure, build_label: str) -> Suite:
    if isinstance(suite, Failure):
        raise OpwatchError(f"Can't load the benchmarks in {build_label}: {suite.reason}")
    return suite


def describe(worker: Worker, folder: Path) -> Suite:
    return require_loaded(describe_each([worker], folder)[0], worker.build.label)


def describe_build(build: Build, folder: Path) -> Suite:
    with Worker(build, WorkerOptions(folder)) as worker:
        return describe(worker, folder)


def coverage_of(build: Build, folder: Path) -> Coverage:
    with Worker(build, WorkerOptions(folder)) as worker:
        report_import_errors(describe(worker, folder))
        try:
            return worker.coverage()
        except CaseFailed as error:
            raise OpwatchError(f"Can't list the functions of {build.label}: {error}") from error


def discover(bare: Build, builders: Iterable[Callable[[], Build]], folder: Path) -> Suite:
    """List the benchmarks without the framework if possible. A revision is built only if a file needs it."""
    suite = describe_build(bare.with_variables(**{envvars.DESCRIBE_ONLY: "1"}), folder)
    untried = islice(builders, BUILDS_TO_TRY)
    while any(module.needs_build for module in suite.broken) and (build := next(untried, None)):
        try:
            suite = describe_build(build(), folder)
        except BuildError as error:
            say(str(error))
    return suite


def declared_suite(folder: Path, framework: str, **others: str) -> Suite:
    """A framework's benchmarks, whether or not it is installed."""
    return declared_suites(folder, [framework], **others)[0]


def declared_suites(folder: Path, frameworks: Sequence[str], **others: str) -> list[Suite]:
    """Like `declared_suite`, for several frameworks at the same time."""
    shared = {envvars.DESCRIBE_ONLY: "1", envvars.CATALOGUE: str(CATALOGUE), **others}
    builds = [Build("this Python", sys.executable, {envvars.FRAMEWORK: name, **shared}) for name in frameworks]
    with ExitStack() as stack:
        suites = describe_each([stack.enter_context(Worker(build, WorkerOptions(folder))) for build in builds], folder)
    return [require_loaded(suite, build.label) for suite, build in zip(suites, builds, strict=True)]


def report_import_errors(suite: Suite) -> Suite:
    """Print them, or raise them if no benchmark is left. Returns the suite."""
    if suite.broken and not suite.benchmarks:
        raise OpwatchError("\n".join(suite.import_errors))
    for error in suite.import_errors:
        say(error)
    return suite


def select(selection: Selection, cases: Sequence[Case]) -> list[Case]:
    """Pick the cases, and warn of any name or value that selects none."""
    picked = selection.pick(cases)
    for warning in selection.warnings(cases):
        say(warning)
    return picked


def select_to_run(selection: Selection, cases: Sequence[Case], has_gpu: bool | None = None) -> list[Case]:
    """Like `select`, but refuses to leave out anything that was named. By default, `has_gpu` is about this machine."""
    picked = replace(selection, without_gpu=not (gpus() if has_gpu is None else has_gpu)).pick_to_measure(cases)
    for reading in selection.readings(cases):
        say(reading)
    return picked
