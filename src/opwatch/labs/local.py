"""The lab that builds and measures on this machine."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..builds.build import Build
from ..builds.builder import Builder
from ..builds.environments import open_environments
from ..builds.environments.protocol import Environment
from ..builds.histories.protocol import History
from ..builds.targets import RevisionTarget, Target
from ..measure import comparison, discovery, profiling
from ..measure.footprints import recording
from ..measure.options import WorkerOptions
from ..measure.solo import measure_alone
from ..measure.worker_pair import WorkerPair
from ..model.case import Case
from ..model.comparison import Comparison, OnFinished, Plan
from ..model.explanation import Explanation
from ..model.footprint import CodeList
from ..model.measurement import Machine, Measurement
from ..model.selection import Selection
from ..model.suite import Suite
from ..project.project import Project
from ..results.machines import machine_for_hardware, machine_known_to_asv
from ..results.recovery import recover
from ..system.console import say
from ..system.errors import BuildError
from ..system.hardware import Hardware, gpus
from .protocol import Sides


class LocalLab:
    parallelism = 1

    def __init__(
        self,
        project: Project,
        history: History,
        environment: Environment | None = None,
        options: WorkerOptions | None = None,
        machine_name: str | None = None,
    ) -> None:
        """The defaults are the config's first environment, its worker options, and this machine's usual name."""
        self.project = project
        self.history = history
        self._builder = Builder(project, environment)
        self.options = options or WorkerOptions.of(project)
        self._machine_name = machine_name

    @property
    def environment(self) -> Environment:
        return self._builder.environment

    @property
    def has_gpu(self) -> bool:
        return bool(gpus())

    def in_each_environment(self, specifiers: Sequence[str] | None = None) -> list["LocalLab"]:
        return [
            LocalLab(self.project, self.history, environment, self.options, self._machine_name)
            for environment in open_environments(self.project, specifiers)
        ]

    def now(self) -> float:
        return time.monotonic()

    def machine(self) -> Machine:
        recover(self.project.results_dir)
        if self.project.framework is None:
            return machine_known_to_asv(self._machine_name)
        return machine_for_hardware(Hardware.detect(), self.project.results_dir, self._machine_name)

    def build(self, targets: Sequence[Target]) -> None:
        for target in targets:
            self._builder.build(target)

    def build_of(self, target: Target) -> Build:
        return self._builder.build(target).with_variables(**self.options.variables)

    def discover(self, targets: Sequence[Target]) -> Suite:
        bare = self.environment.bare_build() or self._first_that_builds(targets)
        bare = bare.with_variables(**self.options.variables)
        builders = [partial(self.build_of, target) for target in targets]
        return discovery.discover(bare, builders, self.project.benchmark_dir)

    def survey(self, sides: Sides, selection: Selection, factor: float) -> Comparison:
        with self._pair(sides) as pair:
            return comparison.survey(pair, selection, factor)

    def compare(
        self, sides: Sides, selection: Selection, plan: Plan, on_finished: OnFinished | None = None
    ) -> Comparison:
        plan = replace(plan, measures_all=plan.measures_all or self.project.settings.measure_all)
        with self._pair(sides, plan.only_modules) as pair:
            return comparison.compare(pair, selection, plan, on_finished)

    def measure(
        self, work: Mapping[RevisionTarget, Sequence[Case]]
    ) -> Iterator[tuple[RevisionTarget, list[Measurement]]]:
        for target, cases in work.items():
            for finished in measure_alone(partial(self._builder.build, target), cases, self.options):
                yield target, finished

    def list_code(self, target: Target, cases: Sequence[Case]) -> dict[str, CodeList] | None:
        environment, package = self.environment, self.project.package
        key = target.identity, environment.name, environment.build_method, [(one.name, one.version) for one in cases]
        return recording.cached(
            self.project.env_dir / "footprints",
            key,
            lambda: recording.list_code(self._builder.build(target), cases, self.options, package),
        )

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        base, head = map(self._builder.build, sides)
        return profiling.explain((base, head), case, self.options, self.project.package, save_in)

    def _first_that_builds(self, targets: Sequence[Target]) -> Build:
        """One commit that does not build must not stop a run over many."""
        for target in targets[:-1]:
            try:
                return self._builder.build(target)
            except BuildError as error:
                say(str(error))
        return self._builder.build(targets[-1])

    def _pair(self, sides: Sides, only_modules: tuple[str, ...] | None = None) -> AbstractContextManager[WorkerPair]:
        base, head = map(self._builder.build, sides)
        return WorkerPair.of(base, head, replace(self.options, only_modules=only_modules))
