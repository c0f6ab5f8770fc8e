"""What every kind of lab offers. Commands measure through this alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from ..builds.configured import AnyTarget
from ..builds.environments.protocol import Environment
from ..builds.histories.index import kind_of
from ..builds.histories.protocol import History
from ..builds.histories.releases import ReleaseHistory
from ..builds.targets import Target
from ..contract.messages import Coverage
from ..model.case import Case
from ..model.comparison import Comparison, OnFinished, Pairing, Plan
from ..model.explanation import Explanation
from ..model.footprint import CodeList
from ..model.measurement import Machine, Measurement
from ..model.sampling import FOR_A_SERIES, Sampling
from ..model.suite import Suite
from ..project.project import Project
from ..results.store import Store

# The base, and then the head.
Sides = tuple[AnyTarget, AnyTarget]
OneSide = TypeVar("OneSide", bound=AnyTarget)


class Lab(Protocol):
    """Builds and measures a project's revisions in one environment. Any method that builds may raise BuildError."""

    @property
    def project(self) -> Project: ...

    @property
    def history(self) -> History: ...

    @property
    def environment(self) -> Environment: ...

    @property
    def parallelism(self) -> int:
        """How many revisions it can measure at the same time."""

    @property
    def has_gpu(self) -> bool: ...

    def in_each_environment(self, specifiers: Sequence[str] | None = None) -> Sequence["Lab"]:
        """A lab for each environment of the config's matrix, or for those that asv's `-E` specifiers select."""

    def now(self) -> float:
        """The time, on the clock that deadlines use."""

    def machine(self) -> Machine:
        """The machine that its results are stored under."""

    def build(self, targets: Sequence[AnyTarget]) -> None: ...

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        """List the benchmarks. The targets are built, in turn, only if that needs the code under test.

        With `in_build`, they are listed as the first target has them, even if they could be listed without it.
        """

    def match_cases(self, sides: Sides, pairing: Pairing, factor: float) -> Comparison:
        """The comparison that `compare` would make, with nothing measured."""

    def compare(self, sides: Sides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
        """Measure pairs of cases, one on each side, until each pair has a verdict."""

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        """Measure each target's cases alone, and yield them as they finish. If it can't be built, they all fail."""

    def coverage(self, target: AnyTarget) -> Coverage:
        """Which of the framework's public functions have a benchmark."""

    def list_code(self, target: Target, cases: Sequence[Case]) -> dict[str, CodeList] | None:
        """The code that each case runs, for those that do run. None if that can't be traced."""

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        """Profile a case on both sides. With `save_in`, the profiles are saved there."""


def open_store(lab: Lab) -> Store:
    project, history = lab.project, lab.history
    store = Store(project.results_dir, history, lab.machine(), lab.environment)
    if isinstance(history, ReleaseHistory) and project.framework:
        # A series goes on with the kind of build that it has.
        version = store.installed_version(project.distribution)
        history.keep_to_kind(kind_of(version) if version else None)
    return store


def deadline(lab: Lab, time_budget: float | None) -> float:
    """When a run that starts now must stop. The config's budget applies unless one is given."""
    return lab.now() + lab.project.settings.seconds_allowed(time_budget)
