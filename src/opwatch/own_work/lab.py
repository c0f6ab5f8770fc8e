"""This machine, set up to measure a user's own work in place of the project's benchmarks."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..builds.build import THREAD_VARIABLES, Build
from ..builds.histories import open_history
from ..builds.histories.protocol import History
from ..builds.targets import Target
from ..contract import CATALOGUE, envvars
from ..contract.facts import BenchmarkFacts, MetricFacts
from ..contract.own_work import Recording, SavedResult, Trial, WorkOrder
from ..labs.local import LocalLab
from ..labs.matrix import chosen_python
from ..measure.client import Worker
from ..measure.options import WorkerOptions
from ..model.base import validator_of
from ..model.case import Benchmark, Case
from ..project.project import Project
from ..results.access import writing_in
from ..system.credentials import remember_secrets
from ..system.errors import OpwatchError
from .code import WorkCode
from .outputs import Output
from .protection import protection_for
from .suites import INSPECTIONS, MODULE, TIMINGS, write_work_suites
from .work import OwnWork

# Recording slows every operator, and then replays each once.
_RECORDING_SLOWDOWN = 10


class WorkLab(LocalLab):
    """Besides timing the work, it can run it untimed: to see what it computes, or to record its operators."""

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

    def try_once(self, target: Target, deadline: float) -> tuple[Trial, dict[str, Output]]:
        """Raises CaseFailed or OutOfTime."""
        with self._inspecting(self.build_of(target), "trial", self.timeout, deadline) as worker:
            # It answers None between long calls, so that each of them has the whole time limit.
            while (facts := worker.run().value) is None:
                pass
            trial = validator_of(Trial).validate_python(facts)
            # The files go with the worker.
            return trial, {one.label: _load(one) for one in trial.results}

    def record(self, targets: Sequence[Target], deadline: float) -> list[Recording]:
        """In all the builds at once. Raises CaseFailed or OutOfTime."""
        builds, timeout = [self.build_of(target) for target in targets], _RECORDING_SLOWDOWN * self.timeout
        with ExitStack() as stack:
            workers = [stack.enter_context(self._inspecting(one, "recording", timeout, deadline)) for one in builds]
            for worker in workers:
                worker.start_running()
            return [validator_of(Recording).validate_python(worker.finish_running().value) for worker in workers]

    @contextmanager
    def _inspecting(self, build: Build, what: str, timeout: float, deadline: float) -> Iterator[Worker]:
        name = f"{MODULE}.Inspect.track_{what}"
        case = Case(name, Benchmark(name, BenchmarkFacts(MetricFacts(what)), type="track", timeout=timeout))
        options = replace(self.options, benchmark_dir=self.options.benchmark_dir.with_name(INSPECTIONS))
        # The order of a set must not make the results differ.
        with Worker(build.with_variables(PYTHONHASHSEED="0"), options) as worker:
            worker.deadline = deadline
            worker.open(case)
            yield worker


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
        yield lab


def _point_at_work(project: Project, code: WorkCode) -> None:
    """Its results are kept apart from the project's own, in a folder for this version of the work."""
    work = code.work
    if work.packages and not project.framework:
        raise OpwatchError("--with needs a framework's project. Here, add the package to the config's `matrix`.")
    remember_secrets([code.source, work.setup, work.statement or ""])
    folder = project.env_dir / "work" / code.version
    write_work_suites(folder)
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
