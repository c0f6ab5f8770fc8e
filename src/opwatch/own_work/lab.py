"""This machine, set up to measure a user's own work in place of the project's benchmarks."""

import json
import math
import os
import pstats
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..builds.build import THREAD_VARIABLES
from ..builds.configured import AnyTarget
from ..builds.histories import open_history
from ..builds.histories.protocol import History
from ..builds.targets import Target
from ..contract import CATALOGUE, envvars
from ..contract.facts import BenchmarkFacts, MetricFacts
from ..contract.own_work import Recording, SavedResult, Trial, WorkOrder
from ..labs.local import LocalLab
from ..labs.matrix import chosen_python
from ..labs.protocol import AnySides, OneSide, Sides
from ..measure.client import Worker
from ..measure.options import WorkerOptions
from ..measure.profiles import Profile, difference
from ..measure.profiling import explain_in
from ..measure.worker_pair import WorkerPair
from ..model.base import validator_of
from ..model.case import Benchmark, Case
from ..model.comparison import Comparison, OnFinished, Pairing, Plan
from ..model.explanation import Explanation
from ..model.measurement import Measurement
from ..model.sampling import FOR_A_SERIES, Sampling
from ..model.suite import Suite
from ..model.verdict import Side
from ..project.project import Project
from ..results.access import writing_in
from ..system.credentials import remember_secrets
from ..system.errors import OpwatchError
from .code import WorkCode
from .kept_pair import KeptPair
from .outputs import Output
from .protection import protection_for
from .suites import INSPECTIONS, TIMINGS, write_work_suite
from .work import OwnWork

# Recording slows every operator, and then replays each once.
_RECORDING_SLOWDOWN = 10
# Nobody has asked for these, and they may need the code loaded for every sample.
_POSTPONED_METRICS = ("first_call",)


class WorkLab(LocalLab):
    """Besides timing the work, it can run it untimed: to see what it computes, or to record its operators.

    The two workers that try it go on to time, profile and record it, so only later rounds import again.
    """

    def __init__(
        self, project: Project, history: History, work: OwnWork, work_file: Path, machine_name: str | None
    ) -> None:
        threads = {} if project.threads else {name: os.environ.get(name) for name in THREAD_VARIABLES}
        options = replace(
            WorkerOptions.of(project),
            variables={envvars.CATALOGUE: str(CATALOGUE), envvars.WORK: str(work_file), **threads},
            own_module=Path(work.script).stem if work.script else None,
            expects_operators=False,
        )
        super().__init__(project, history, options=options, machine_name=machine_name)
        self.work = work
        self.timeout = float(work.timeout or project.conf.default_benchmark_timeout)
        # What the work has downloaded, which its later runs find in place.
        self.downloads_folder = project.benchmark_dir.with_name("downloads")
        self.kept = KeptPair()

    def try_once(self, sides: Sides, side: Side, deadline: float) -> tuple[Trial, dict[str, Output]]:
        """Raises CaseFailed or OutOfTime."""
        with self._inspecting(sides, deadline) as workers:
            worker = workers[side]
            worker.open(_inspection("trial", self.timeout))
            # It answers None between long calls, so that each of them has the whole time limit.
            while (facts := worker.run().value) is None:
                pass
            worker.end_child()
        trial = validator_of(Trial).validate_python(facts)
        if trial.profile:
            import_path = [*trial.import_path, str(self.options.benchmark_dir.parent)]
            stats = vars(pstats.Stats(trial.profile))
            # The profile's clock also ran while the script waited for a CPU, so it is scaled to one undisturbed run.
            self.kept.profiles[side] = Profile([stats["stats"]], stats["total_tt"] / trial.seconds, import_path)
        return trial, {one.label: _load(one) for one in trial.results}

    def record(self, targets: Sequence[Target], deadline: float) -> list[Recording]:
        """In one build, or in two at once. Raises CaseFailed or OutOfTime."""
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

    def compare(
        self, sides: AnySides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None
    ) -> Comparison:
        return super().compare(sides, pairing, replace(plan, postponed_metrics=_POSTPONED_METRICS), on_finished)

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        if not self.kept.is_for(self._key(sides)):
            self.kept.release()
            return super().explain(sides, case, save_in)
        if len(self.kept.profiles) == len(Side) and save_in is None:
            base, head = (self.kept.profiles[side] for side in Side)
            names = self.project.package, self.options.benchmark_dir.name, self.options.own_module
            return Explanation(functions=tuple(difference(base, head, *names)))
        with self.kept.using(math.inf) as pair:
            return explain_in(list(pair.workers), case, self.options, self.project.package, save_in)

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        self.kept.release()
        return super().discover(targets, in_build)

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        self.kept.release()
        return super().measure(cases, sampling)

    def _key(self, sides: AnySides) -> object:
        return [self.build_of(side) for side in sides], self.options

    def _pair(self, sides: AnySides, only_modules: tuple[str, ...] | None = None) -> AbstractContextManager[WorkerPair]:
        if self.kept.is_for(self._key(sides)):
            return self.kept.using(math.inf)
        self.kept.release()
        return self._new_pair(sides)

    @contextmanager
    def _new_pair(self, sides: AnySides) -> Iterator[WorkerPair]:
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


@contextmanager
def open_work_lab(
    project: Project, work: OwnWork, machine_name: str | None = None, specifiers: Sequence[str] = ()
) -> Iterator[WorkLab]:
    """The project is locked for as long as the lab is open. `specifiers` are the values of `-E`."""
    code = WorkCode(work)
    project.require_device()
    with writing_in(project):
        _point_at_work(project, code)
        # Under the lock, this folder is the run's own: only the user can read it, and it goes with the run.
        work_file = Path(tempfile.gettempdir()).resolve() / "work.json"
        lab = WorkLab(project, open_history(project, chosen_python(specifiers)), work, work_file, machine_name)
        _hand_over(lab, code, work_file)
        try:
            yield lab
        finally:
            lab.kept.release()


def _point_at_work(project: Project, code: WorkCode) -> None:
    """Its results are kept apart from the project's own, in a folder for this version of the work."""
    work = code.work
    if work.packages and not project.framework:
        raise OpwatchError("--with needs a framework's project. Here, add the package to the config's `matrix`.")
    remember_secrets([code.source, work.setup, work.statement or ""])
    folder = project.env_dir / "work" / code.version
    write_work_suite(folder)
    project.extra_packages = work.packages
    project.options = (*project.options, *work.options)
    # The work has the framework's own number of threads, unless a number is given.
    if not os.environ.get(envvars.THREADS):
        project.limits_threads = False
    # With so few cases, tracing which code they run would save nothing.
    project.settings = project.settings.model_copy(update={"measure_all": True})
    project.benchmark_dir = folder / TIMINGS
    project.results_root = project.results_dir = folder / "results"
    project.conf.benchmark_dir, project.conf.results_dir = str(project.benchmark_dir), str(project.results_dir)
    project.use_history(project.history_name)


def _hand_over(lab: WorkLab, code: WorkCode, work_file: Path) -> None:
    work = lab.work
    order = WorkOrder(
        statement=work.statement,
        setup=work.setup,
        script=work.script,
        source=code.source,
        function=work.function,
        arguments=work.arguments,
        folder=work.folder,
        timeout=lab.timeout,
        leading_imports=code.leading_imports,
        framework=lab.project.settings.framework,
        package=lab.project.package,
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
