"""The lab that builds and measures on this machine."""

import copy
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..builds.build import Build
from ..builds.builder import Builder
from ..builds.configured import AnyTarget, ConfiguredTarget
from ..builds.environments import open_environments
from ..builds.environments.protocol import Environment
from ..builds.histories import open_history
from ..builds.histories.protocol import History
from ..builds.targets import Target
from ..contract.messages import Coverage, Status
from ..measure import comparison, discovery, profiling
from ..measure.footprints import recording
from ..measure.options import WorkerOptions
from ..measure.solo import measure_alone
from ..measure.worker_pair import WorkerPair
from ..model.case import Case
from ..model.comparison import Comparison, OnFinished, Pairing, Plan
from ..model.explanation import Explanation
from ..model.footprint import CodeList
from ..model.measurement import Failure, Machine, Measurement
from ..model.sampling import FOR_A_SERIES, Sampling
from ..model.suite import Suite
from ..project.project import Project
from ..results.machines import machine_for_hardware, machine_known_to_asv, require_usual_name
from ..results.recovery import recover
from ..system.console import say
from ..system.errors import BuildError, require_linux
from ..system.hardware import Hardware
from ..system.nvml import gpus, listing
from .protocol import OneSide, Sides


class LocalLab:
    parallelism = 1

    def __init__(
        self,
        project: Project,
        history: History | None = None,
        environment: Environment | None = None,
        options: WorkerOptions | None = None,
        machine_name: str | None = None,
    ) -> None:
        """By default: the config's history, first environment and worker options, and this machine's usual name."""
        require_linux()
        self.project = project
        self._history = history
        self._builder = Builder(project, environment)
        # For targets of other frameworks.
        self._other_builders: dict[Project, Builder] = {}
        self.options = options or WorkerOptions.of(project)
        self._machine_name = machine_name

    @cached_property
    def history(self) -> History:
        # Opened only when needed, since a lab may be used for other frameworks alone.
        return self._history or open_history(self.project)

    @property
    def environment(self) -> Environment:
        return self._builder.environment

    @property
    def has_gpu(self) -> bool:
        return bool(gpus())

    @property
    def modules_under_test(self) -> Collection[str]:
        return (self.project.package,)

    def in_each_environment(self, specifiers: Sequence[str] | None = None) -> list["LocalLab"]:
        return [self._in(environment) for environment in open_environments(self.project, specifiers)]

    def with_options(self, **changes: Any) -> "LocalLab":
        """The same lab and builds, with other values for some fields of its `WorkerOptions`."""
        lab = copy.copy(self)
        lab.options = replace(self.options, **changes)
        return lab

    def now(self) -> float:
        return time.monotonic()

    def machine(self) -> Machine:
        recover(self.project.results_dir)
        if self.project.released is None:
            return machine_known_to_asv(self._machine_name)
        hardware = Hardware.detect()
        if not self._machine_name and (trouble := listing().trouble):
            require_usual_name(hardware, self.project.results_dir, trouble)
        return machine_for_hardware(hardware, self.project.results_dir, self._machine_name)

    def build(self, targets: Sequence[AnyTarget]) -> None:
        for target in targets:
            self.build_of(target)

    def build_of(self, target: AnyTarget) -> Build:
        if not isinstance(target, ConfiguredTarget):
            return self._builder.build(target).with_variables(**self.options.variables)
        builder = self._builder
        if target.project:
            builder = self._other_builders.setdefault(target.project, Builder(target.project))
        build = builder.build(target.target).with_variables(**{**self.options.variables, **target.variables})
        return replace(build, label=target.label)

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        folder = self.options.benchmark_dir
        if in_build:
            build = self.build_of(next(iter(targets)))
            if self.project.framework and not self.project.is_library:
                # The catalogue's files don't import the framework, which would take longer than listing them.
                return discovery.discover(build, [lambda: build], folder)
            return discovery.describe_build(build, folder)
        if (bare := self.environment.bare_build()) is None:
            targets = list(targets)
            bare = self.build_of(self._first_that_builds(targets))
        builders = (partial(self.build_of, target) for target in targets)
        return discovery.discover(bare.with_variables(**self.options.variables), builders, folder)

    def match_cases(self, sides: Sides, pairing: Pairing, factor: float) -> Comparison:
        with self._pair(sides) as pair:
            return comparison.match_cases(pair, pairing, factor)

    def compare(self, sides: Sides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
        plan = replace(plan, measures_all=plan.measures_all or self.project.settings.measure_all)
        with self._pair(sides, plan.only_modules) as pair:
            return comparison.compare(pair, pairing, plan, on_finished)

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        for target, own in cases.items():
            try:
                build = self.build_of(target)
            except BuildError as error:
                yield target, [Measurement(case, failure=Failure(Status.UNBUILT, str(error))) for case in own]
                continue
            for finished in measure_alone(build, own, self.options, sampling):
                yield target, finished

    def coverage(self, target: AnyTarget) -> Coverage:
        return discovery.coverage_of(self.build_of(target), self.options.benchmark_dir)

    def list_code(self, target: Target, cases: Sequence[Case]) -> dict[str, CodeList] | None:
        environment, package = self.environment, self.project.package
        key = target.identity, environment.name, environment.build_method, [(one.name, one.version) for one in cases]
        return recording.cached(
            self.project.env_dir / "footprints",
            key,
            lambda: recording.list_code(self.build_of(target), cases, self.options, package),
        )

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        base, head = map(self.build_of, sides)
        return profiling.explain((base, head), case, self.options, self.modules_under_test, save_in)

    def _in(self, environment: Environment) -> "LocalLab":
        lab = copy.copy(self)
        lab._builder = Builder(self.project, environment)  # noqa: SLF001 - it is of this class
        return lab

    def _first_that_builds(self, targets: Sequence[AnyTarget]) -> AnyTarget:
        """One commit that does not build must not stop a run over many."""
        for target in targets[:-1]:
            try:
                self.build([target])
                return target
            except BuildError as error:
                say(str(error))
        self.build(targets[-1:])
        return targets[-1]

    def _pair(self, sides: Sides, only_modules: tuple[str, ...] | None = None) -> AbstractContextManager[WorkerPair]:
        base, head = map(self.build_of, sides)
        return WorkerPair.of(base, head, replace(self.options, only_modules=only_modules))
