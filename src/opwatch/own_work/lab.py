"""This machine, set up to measure a user's own work in place of the project's benchmarks."""

import copy
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..builds.build import THREAD_VARIABLES, Build, suite_variables
from ..builds.builder import Builder
from ..builds.configured import AnyTarget, ConfiguredTarget, without_settings
from ..builds.contents import Contents
from ..builds.environments import open_environments
from ..builds.environments.protocol import Environment
from ..builds.environments.resolved import ResolvedEnvironment
from ..builds.histories import open_history
from ..builds.histories.protocol import History
from ..builds.targets import RevisionTarget
from ..contract import CATALOGUE, envvars
from ..contract.facts import BenchmarkFacts, MetricFacts
from ..contract.own_work import LIMITS_IN_A_TRIAL, Harness, Recording, SavedResult, Trial, WorkOrder
from ..labs.local import LocalLab
from ..labs.protocol import OneSide, Sides
from ..measure.client import Worker
from ..measure.options import WorkerOptions
from ..measure.profiling import explain, explain_in
from ..measure.worker_pair import WorkerPair
from ..model.base import validator_of
from ..model.case import Benchmark, Case
from ..model.comparison import Comparison, OnFinished, Pairing, Plan
from ..model.explanation import Explanation
from ..model.measurement import Measurement
from ..model.sampling import FOR_A_SERIES, Sampling
from ..model.suite import Suite
from ..model.verdict import Side
from ..project.pip_settings import PipSettings
from ..project.project import Project
from ..project.settings import Settings
from ..system.console import say
from .code import WorkCode
from .doubts import doubts_from
from .kept_pair import KeptPair
from .outputs import Output
from .preparation import modules_under_test, packages_to_add, pytest_for, require_modules
from .protection import protection_for
from .pytest_files import import_mode_options
from .suites import INSPECTIONS

# Recording slows every operator, and then replays each once.
_RECORDING_SLOWDOWN = 10
# Nobody has asked for these, and they may need the code loaded for every sample.
_POSTPONED_METRICS = ("first_call",)


class WorkLab(LocalLab):
    """Besides timing the work, it can run it untimed: to see what it computes, or to record its operators.

    The two workers that try it go on to time, profile and record it, so only later rounds import again.
    """

    def __init__(
        self, project: Project, history: History, code: WorkCode, work_file: Path, machine_name: str | None
    ) -> None:
        work, for_replays = code.work, Settings(framework=project.framework_in_use)
        variables = {} if project.framework else suite_variables(for_replays)
        if not (project.framework and project.threads):
            variables |= {name: os.environ.get(name) for name in THREAD_VARIABLES}
        options = replace(
            WorkerOptions.of(project),
            variables={**variables, envvars.CATALOGUE: str(CATALOGUE), envvars.WORK: str(work_file)},
            own_module=Path(work.script).stem if work.script else None,
            expects_operators=False,
        )
        super().__init__(project, history, options=options, machine_name=machine_name)
        self.work, self.code, self._work_file = work, code, work_file
        self.timeout = float(work.timeout or project.conf.default_benchmark_timeout)
        # What the work has downloaded, which its later runs find in place.
        self.downloads_folder = project.benchmark_dir.with_name("downloads")
        self.kept = KeptPair()
        # Each side's last trial.
        self.trials: dict[Side, Trial] = {}
        # None until the first sides have been built.
        self._modules: tuple[str, ...] | None = None
        self._pytest_folders: dict[str, Path | None] = {}

    @property
    def modules_under_test(self) -> Collection[str]:
        return self._modules or ()

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the sides may not do the same work. An operator's replay always does."""
        if len(self.trials) < len(Side) or self.options.expects_operators:
            return ()
        return tuple(doubts_from(self.trials[Side.BASE], self.trials[Side.HEAD]))

    def with_settings(self, sides: Sides) -> Sides:
        """The base and the head, each with its own settings. A target that has none gets the head's."""
        if not any(self.work.settings):
            return sides
        base, head = (self._as(side, sides[side]) for side in Side)
        return base, head

    def with_releases_of(self, package: str, environment: Environment, pip: PipSettings | None) -> "WorkLab":
        """The same work, on another package's releases."""
        lab = copy.copy(self)
        lab.project = self.project.for_releases_of(package)
        lab.history = open_history(lab.project, environment.python, pip)
        lab._builder = Builder(lab.project, environment)  # noqa: SLF001 - it is of this class
        return lab

    def contents_of(self, sides: Sides) -> list[Contents]:
        return [Contents.of(self._builder.build(without_settings(side))) for side in sides]

    def loaded_packages(self, sides: Sides) -> set[str]:
        """Those that the trials have loaded. An import inside a suite's test is known only from the source."""
        files, imports = {file for trial in self.trials.values() for file in trial.loaded_files}, self.code.imports
        contents = self.contents_of(sides)
        named = {
            name for side in contents for name, one in side.packages.items() if not imports.isdisjoint(one.modules)
        }
        return named.union(*(side.owners_of(files) for side in contents))

    def build(self, targets: Sequence[AnyTarget]) -> None:
        if self._modules is None:
            self._prepare(targets)
        super().build(targets)

    def build_of(self, target: AnyTarget) -> Build:
        if not isinstance(target, ConfiguredTarget) and self.work.settings[Side.HEAD]:
            target = self._as(Side.HEAD, target)
        build = super().build_of(target)
        if self.work.harness != Harness.PYTEST:
            return build
        if build.python not in self._pytest_folders:
            self._pytest_folders[build.python] = pytest_for(self.project, self._builder.build(without_settings(target)))
        return build.with_variables(**{envvars.PYTEST: str(self._pytest_folders[build.python] or "")})

    def _as(self, side: Side, target: AnyTarget) -> ConfiguredTarget:
        code = self.code
        variables = self.work.settings[side].for_worker(code.leading_imports, code.loaded_first, self.work.is_call)
        return ConfiguredTarget(without_settings(target), target.label, variables)

    def _prepare(self, targets: Sequence[AnyTarget]) -> None:
        """Install what the work imports, and tell the workers what to run."""
        project, plain = self.project, list(map(without_settings, targets))
        revisions = [one for one in plain if isinstance(one, RevisionTarget)]
        if revisions and project.released:
            environment = self.environment
            if added := packages_to_add(project, self.code, self._with_packages(revisions), environment.python):
                say(f"Adding {', '.join(added.values())}, which {self.work.title} imports. --with names another.")
                project.imported_packages = tuple(sorted({*project.imported_packages, *added.values()}))
                again = open_environments(project, [f":{environment.python}"])
                self._builder = Builder(project, next(one for one in again if one.name == environment.name))
                require_modules(self._with_packages(revisions), added)
        self._modules = modules_under_test(project, [self._builder.build(one) for one in plain])
        _hand_over(self, self._work_file)

    def _with_packages(self, revisions: Sequence[RevisionTarget]) -> Build:
        """A build that shows which packages the work would find. Usually it is the newer end's."""
        # A package that suits no commit must be refused before the builds, which take hours.
        if self.project.lacks_companions and (bare := self.environment.bare_build()):
            return bare
        old, new = revisions[0], revisions[-1]
        if isinstance(environment := self.environment, ResolvedEnvironment):
            environment.share_between((old.history, old.commit), (new.history, new.commit))
        return self._builder.build(new)

    def try_once(self, sides: Sides, side: Side, deadline: float) -> tuple[Trial, dict[str, Output]]:
        """Raises CaseFailed or OutOfTime."""
        with self._inspecting(sides, deadline) as workers:
            worker = workers[side]
            worker.open(_inspection("trial", LIMITS_IN_A_TRIAL * self.timeout))
            # It answers None between long calls, so that each of them has the whole time limit.
            while (facts := worker.run().value) is None:
                pass
            worker.end_child()
        trial = self.trials[side] = validator_of(Trial).validate_python(facts)
        return trial, {one.label: _load(one) for one in trial.results}

    def record(self, targets: Sequence[AnyTarget], deadline: float) -> list[Recording]:
        """In one build, or in two at once. Raises CaseFailed or OutOfTime."""
        self.build(targets)
        with ExitStack() as stack:
            stack.callback(self.kept.release)
            workers: Sequence[Worker]
            if len(targets) == len(Side):
                workers = stack.enter_context(self._inspecting((targets[Side.BASE], targets[Side.HEAD]), deadline))
            else:
                workers = [stack.enter_context(Worker(self.build_of(one), self.options)) for one in targets]
            for worker in workers:
                worker.open(_inspection("recording", _RECORDING_SLOWDOWN * self.timeout))
                worker.start_running()
            return [validator_of(Recording).validate_python(worker.finish_running().value) for worker in workers]

    def compare(self, sides: Sides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
        plan = replace(plan, postponed_metrics=_POSTPONED_METRICS, work_may_differ=bool(self.doubts))
        return super().compare(sides, pairing, plan, on_finished)

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        listed = self.modules_under_test
        if not self.project.package:
            listed = {*listed, *self.code.required_imports()}
        if not self.kept.is_for(self._key(sides)):
            self.kept.release()
            base, head = map(self.build_of, sides)
            return explain((base, head), case, self.options, listed, save_in)
        with self.kept.using(math.inf) as pair:
            return explain_in(list(pair.workers), case, self.options, listed, save_in)

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        self.kept.release()
        return super().discover([self._first_that_builds(list(targets))], in_build=True)

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        self.kept.release()
        return super().measure(cases, sampling)

    def _key(self, sides: Sides) -> object:
        return [self.build_of(side) for side in sides], self.options

    def _pair(self, sides: Sides, only_modules: tuple[str, ...] | None = None) -> AbstractContextManager[WorkerPair]:
        if self.kept.is_for(self._key(sides)):
            return self.kept.using(math.inf)
        self.kept.release()
        return self._new_pair(sides)

    @contextmanager
    def _new_pair(self, sides: Sides) -> Iterator[WorkerPair]:
        with super()._pair(sides) as pair:
            # Two loads that write to the real files might spoil each other's.
            pair.sets_up_together = not (self.work.may_write or self.options.expects_operators)
            yield pair

    @contextmanager
    def _inspecting(self, sides: Sides, deadline: float) -> Iterator[tuple[Worker, Worker]]:
        """Both have the same hash seed, so the order of a set can't make their results differ."""
        is_new = not self.kept.is_for(key := self._key(sides))
        if is_new:
            self.kept.keep(key, self._new_pair(sides))
        with self.kept.using(deadline) as pair:
            if is_new:
                pair.start_early((INSPECTIONS,))
            yield pair.workers


def _hand_over(lab: WorkLab, work_file: Path) -> None:
    work, code, project = lab.work, lab.code, lab.project
    test_options = import_mode_options(Path(work.folder)) if work.test_files else []
    order = WorkOrder(
        statement=work.statement,
        setup=work.setup,
        script=work.script,
        source=code.source,
        function=work.function,
        arguments=(*test_options, *work.arguments),
        harness=work.harness,
        test_files=[file + work.test_name for file in work.test_files],
        folder=work.folder,
        timeout=lab.timeout,
        leading_imports=code.leading_imports,
        framework=project.framework_in_use,
        packages=list(lab.modules_under_test),
        must_import=bool(project.released and project.package),
        version=code.version,
        protection=protection_for(work),
        scratch=str(work_file.parent),
        downloads=str(lab.downloads_folder.resolve()),
    )
    work_file.write_text(json.dumps(asdict(order)))


def _load(saved: SavedResult) -> Output:
    return Output(saved.dtype, np.load(saved.file) if saved.file else np.array(saved.number))


def _inspection(what: str, timeout: float) -> Case:
    name = f"{INSPECTIONS}._Inspect.track_{what}"
    return Case(name, Benchmark(name, BenchmarkFacts(MetricFacts(what)), type="track", timeout=timeout))
