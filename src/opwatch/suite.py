"""Finds the benchmarks in a folder, and the files there that are broken."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks

from .builds.build import CATALOGUE, Build
from .cases import Benchmark, Case, Selection, cases_of
from .console import say
from .errors import BuildError, OpwatchError
from .measure.process import CaseEnded
from .measure.runner import Runner, RunOptions

BUILDS_TO_TRY = 3


@dataclass(frozen=True)
class Suite:
    benchmarks: list[Benchmark]
    # Module name to error.
    broken: dict[str, str]
    folder: str

    @property
    def cases(self) -> list[Case]:
        return sorted(cases_of(self.benchmarks), key=lambda case: (case.benchmark["name"], case.index))

    def joined_with(self, other: "Suite") -> "Suite":
        """The benchmarks of either, and the files that are broken in both."""
        benchmarks = {one["name"]: one for one in [*other.benchmarks, *self.benchmarks]}
        broken = {module: error for module, error in self.broken.items() if module in other.broken}
        return Suite(list(benchmarks.values()), broken, self.folder)

    def complaints(self) -> list[str]:
        def file_of(module: str) -> Path:
            path = Path(self.folder, *module.split("."))
            return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

        return [f"{file_of(module)} can't be imported: {error}" for module, error in self.broken.items()]

    def complain(self) -> "Suite":
        if self.broken and not self.benchmarks:
            raise OpwatchError("\n".join(self.complaints()))
        for complaint in self.complaints():
            say(complaint)
        return self

    def save(self, conf: Any) -> None:
        Benchmarks(conf, self.benchmarks).save()


def describe_all(runners: Sequence[Runner], folder: str) -> list[Suite | CaseEnded]:
    """Each imports its framework meanwhile, so they are all asked before any is heard."""
    Benchmarks.check_tree(folder)
    for runner in runners:
        runner.start_query("describe")
    suites: list[Suite | CaseEnded] = []
    for runner in runners:
        try:
            reply = runner.reply()
            suites.append(Suite(reply["benchmarks"], reply["broken"], folder))
        except CaseEnded as ended:
            suites.append(ended)
    return suites


def describe(runner: Runner, folder: str) -> Suite:
    (suite,) = describe_all([runner], folder)
    if isinstance(suite, CaseEnded):
        raise OpwatchError(f"Can't load the benchmarks in {runner.build.label}: {suite.reason}")
    return suite


def describe_build(build: Build, folder: str) -> Suite:
    with Runner(build, RunOptions(folder)) as runner:
        return describe(runner, folder)


def coverage_of(build: Build, folder: str) -> dict[str, Any]:
    with Runner(build, RunOptions(folder)) as runner:
        describe(runner, folder).complain()
        try:
            return runner.ask("coverage")
        except CaseEnded as ended:
            raise OpwatchError(f"Can't list the functions of {build.label}: {ended.reason}") from ended


def discover(bare: Build, builds: Iterable[Callable[[], Build]], folder: str) -> Suite:
    """Declarations need no framework. A build is made only for a file that imports one."""
    suite = describe_build(replace(bare, variables={**bare.variables, "OPWATCH_DESCRIBE_ONLY": "1"}), folder)
    for _, build in zip(range(BUILDS_TO_TRY), builds, strict=False):
        if not any(
            error.startswith(("ImportError", "ModuleNotFoundError", "AttributeError"))
            for error in suite.broken.values()
        ):
            break
        try:
            suite = describe_build(build(), folder)
        except BuildError as error:
            say(str(error))
    return suite.complain()


def declared(folder: str, framework: str) -> Suite:
    """A framework's benchmarks, whether or not it is installed."""
    variables = {"OPWATCH_FRAMEWORK": framework, "OPWATCH_DESCRIBE_ONLY": "1", "OPWATCH_CATALOGUE": str(CATALOGUE)}
    return describe_build(Build("this Python", sys.executable, variables), folder)


def catalogue(folder: str, frameworks: Iterable[str], selection: Selection) -> tuple[dict[Case, list[str]], list[str]]:
    """Each selected case with the frameworks that have it, whatever is installed, and any complaints."""
    owners: dict[Case, list[str]] = {}
    complaints: dict[str, None] = {}
    for framework in frameworks:
        suite = declared(folder, framework)
        complaints |= dict.fromkeys(suite.complaints())
        for case in suite.cases:
            owners.setdefault(case, []).append(framework)
    picked = selection.pick(sorted(owners, key=lambda case: case.benchmark["name"]))
    return {case: owners[case] for case in picked}, list(complaints)


def require_operators(folder: str, frameworks: Iterable[str], operators: tuple[str, ...]) -> None:
    """Needs no build. A file that can't be imported without one may hold any operator."""
    cases: list[Case] = []
    for framework in frameworks if operators else ():
        suite = declared(folder, framework)
        cases += suite.cases
        if suite.broken or {case.facts.get("operator") for case in cases}.issuperset(operators):
            return
    if cases:
        Selection(operators=operators).pick(cases)
