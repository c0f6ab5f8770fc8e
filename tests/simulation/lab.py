"""A lab whose true values are given by a function, so that the right answer of any command is known."""

import math
import random
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from opwatch.builds.build import Build
from opwatch.builds.configured import AnyTarget, ConfiguredTarget
from opwatch.builds.histories.protocol import History
from opwatch.builds.targets import Target
from opwatch.contract.messages import Coverage, Status
from opwatch.labs.protocol import OneSide, Sides
from opwatch.measure import comparison
from opwatch.model.case import Case
from opwatch.model.comparison import Comparison, OnFinished, Pairing, Plan
from opwatch.model.explanation import Explanation, Frame, FunctionTime, StackTime
from opwatch.model.footprint import CodeList
from opwatch.model.measurement import Failure, Machine, Measurement
from opwatch.model.sampling import FOR_A_SERIES, Sampling
from opwatch.model.suite import Suite
from opwatch.model.verdict import Side
from opwatch.project.project import Project
from opwatch.system.errors import BuildError, OpwatchError

from .history import MemoryHistory
from .pair import Noise, SimulatedPair, VirtualClock

_SAMPLES = 5


@dataclass(frozen=True)
class MemoryEnvironment:
    name: str = "simulated-py3"
    python: str = "3"
    build_method: str = ""
    requirements: Mapping[str, str] = field(default_factory=dict)
    env_vars: Mapping[str, str] = field(default_factory=dict)

    def build(self, history: History, commit: str) -> Build:
        raise BuildError("a simulated environment has no interpreter")

    def bare_build(self) -> None:
        return None


@dataclass
class MemoryLab:
    project: Project
    history: MemoryHistory
    suite: Suite
    # A case's value at a position in the history, or its failure there.
    true_value: Callable[[int, Case], float | Failure]
    # The positions that can't be built.
    unbuildable: Collection[int] = ()
    noise: Noise = field(default_factory=Noise)
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    clock: VirtualClock = field(default_factory=VirtualClock)
    environment: MemoryEnvironment = field(default_factory=MemoryEnvironment)
    parallelism: int = 1
    has_gpu: bool = False
    # Whether a case runs code that differs between two positions. Without this, every case is measured in full.
    is_affected: Callable[[int, int, Case], bool] | None = None
    # The code that a case runs. Without this, it can't be traced.
    code_of: Callable[[Case], CodeList] | None = None

    def in_each_environment(self, specifiers: Sequence[str] | None = None) -> list["MemoryLab"]:
        return [self]

    def now(self) -> float:
        return self.clock.seconds

    def machine(self) -> Machine:
        return Machine("simulated", {"machine": "simulated"})

    def build(self, targets: Sequence[AnyTarget]) -> None:
        for target in targets:
            if self._position(target) in self.unbuildable:
                raise BuildError(f"Can't build {target.label}.")

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        return self.suite

    def match_cases(self, sides: Sides, pairing: Pairing, factor: float) -> Comparison:
        return comparison.match_cases(self._pair(sides), pairing, factor)

    def compare(self, sides: Sides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
        seeded = replace(plan, seed=self.chance.getrandbits(32))
        return comparison.compare(self._pair(sides), pairing, seeded, on_finished)

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        for target, own in cases.items():
            yield target, [self._measure(self._position(target), case, sampling) for case in own]

    def coverage(self, target: AnyTarget) -> Coverage:
        raise OpwatchError("A simulated revision has no functions to list.")

    def list_code(self, target: Target, cases: Sequence[Case]) -> dict[str, CodeList] | None:
        if self.code_of is None:
            return None
        position = self._position(target)
        return {
            case.name: self.code_of(case) for case in cases if not isinstance(self.true_value(position, case), Failure)
        }

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        """All of a case's time is spent in one function, which has the benchmark's name."""
        base, head = (self.true_value(self._position(target), case) for target in sides)
        if isinstance(base, Failure) or isinstance(head, Failure):
            raise OpwatchError(f"Can't profile {case.name}.")
        times = {"base_seconds": base, "head_seconds": head, "added_seconds": head - base}
        function = FunctionTime(name=case.benchmark.name, file="", line=0, touched=base != head, **times)
        return Explanation(functions=(function,), stacks=(StackTime((Frame(function.name),), base, head),))

    def _measure(self, position: int, case: Case, sampling: Sampling) -> Measurement:
        value = Failure(Status.UNBUILT, "no build") if position in self.unbuildable else self.true_value(position, case)
        if isinstance(value, Failure):
            return Measurement(case, failure=value)
        if sampling.checks_only:
            return Measurement(case)
        if not case.is_timing:
            return Measurement(case, value=value)
        rounds = [
            [value * math.exp(self.chance.gauss(0, self.noise.children)) for _ in range(_SAMPLES)]
            for _ in range(sampling.independent_rounds or 1)
        ]
        samples = tuple(sample for one in rounds for sample in one)
        return Measurement(case, samples, calls_in_sample=1, round_medians=tuple(map(statistics.median, rounds)))

    def _pair(self, sides: Sides) -> SimulatedPair:
        self.build(sides)

        def true_value(side: Side, case: Case) -> float | Failure:
            return self.true_value(self._position(sides[side]), case)

        labels = (sides[Side.BASE].label, sides[Side.HEAD].label)
        is_affected = self.is_affected and partial(self.is_affected, self._position(sides[0]), self._position(sides[1]))
        return SimulatedPair(labels, self.suite, true_value, self.noise, self.clock, self.chance, is_affected)

    def _position(self, target: AnyTarget) -> int:
        return self.history.position((target.target if isinstance(target, ConfiguredTarget) else target).identity)
