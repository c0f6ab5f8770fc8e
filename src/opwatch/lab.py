"""Where builds are made and measured. This is the machine that we run on; `cluster.lab` is the other kind."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from . import suite
from .builds.build import Build
from .builds.sides import Builder, Side
from .cases import Case, Selection
from .check import Comparison, Keep, check, survey
from .measure.paired import Plan
from .measure.runner import RunOptions
from .measure.solo import Measurement
from .project import Project
from .record import Recording, measure_revision
from .search.explain import top_lines


class Lab:
    """For one environment. Whatever names two sides has the base first."""

    def __init__(self, project: Project, environment: Any = None) -> None:
        self.project = project
        self._builder = Builder(project, environment)
        self._options = RunOptions.of(project.conf)

    @property
    def environment(self) -> Any:
        return self._builder.environment

    @property
    def width(self) -> int:
        """How many revisions are worth measuring at once."""
        return 1

    def machine(self) -> Any:
        return self.project.machine()

    def build(self, sides: Sequence[Side]) -> None:
        self._builds(sides)

    def discover(self, sides: Sequence[Side]) -> suite.Suite:
        """A side is built only if the benchmarks can't be listed without one."""
        bare = self.environment.bare() if self.project.framework else self._builder.side(sides[0])
        return suite.discover(bare, [partial(self._builder.side, side) for side in sides], self._options.benchmark_dir)

    def survey(self, sides: Sequence[Side], selection: Selection, factor: float) -> Comparison:
        return survey(*self._pair(sides), selection, self._options, factor)

    def check(self, sides: Sequence[Side], selection: Selection, plan: Plan, keep: Keep | None = None) -> Comparison:
        return check(*self._pair(sides), selection, self._options, plan, keep)

    def measure(self, work: Mapping[Side, Sequence[Case]]) -> Iterator[tuple[Side, list[Measurement]]]:
        """Each revision alone. Yields measurements as they are finished."""
        for side, cases in work.items():
            for finished in measure_revision(partial(self._builder.side, side), cases, self._options, Recording()):
                yield side, finished

    def top_lines(self, sides: Sequence[Side], case: Case, faster: bool) -> list[dict[str, Any]]:
        return top_lines(self._pair(sides), self._options, self.project.package, case, faster)

    def _builds(self, sides: Sequence[Side]) -> list[Build]:
        return [self._builder.side(side) for side in sides]

    def _pair(self, sides: Sequence[Side]) -> tuple[Build, Build]:
        base, head = self._builds(sides)
        return base, head
