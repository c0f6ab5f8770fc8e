"""What a job can do on a worker. Each function's last three arguments are supplied there."""

from collections.abc import Sequence
from dataclasses import replace

from ...builds.configured import AnyTarget
from ...builds.targets import Target
from ...contract.messages import Coverage
from ...model.case import Case
from ...model.comparison import Comparison, Pairing, Plan
from ...model.explanation import Explanation
from ...model.footprint import CodeList
from ...model.measurement import Measurement
from ...model.sampling import Sampling
from ...model.suite import Suite
from ..local import LocalLab
from ..protocol import Sides


def build(lab: LocalLab, targets: Sequence[Target], deadline: float) -> None:
    lab.build(targets)


def discover(in_build: bool, lab: LocalLab, targets: Sequence[Target], deadline: float) -> Suite:
    return lab.discover(targets, in_build)


def match_cases(pairing: Pairing, factor: float, lab: LocalLab, sides: Sides, deadline: float) -> Comparison:
    return lab.match_cases(sides, pairing, factor)


def compare(pairing: Pairing, plan: Plan, lab: LocalLab, sides: Sides, deadline: float) -> Comparison:
    return lab.compare(sides, pairing, replace(plan, deadline=deadline))


def measure(
    cases: Sequence[Case], sampling: Sampling, lab: LocalLab, targets: Sequence[AnyTarget], deadline: float
) -> list[Measurement]:
    return [one for _, finished in lab.measure({targets[0]: cases}, sampling) for one in finished]


def coverage(lab: LocalLab, targets: Sequence[AnyTarget], deadline: float) -> Coverage:
    return lab.coverage(targets[0])


def list_code(
    cases: Sequence[Case], lab: LocalLab, targets: Sequence[Target], deadline: float
) -> dict[str, CodeList] | None:
    return lab.list_code(targets[0], cases)


def explain(case: Case, lab: LocalLab, sides: Sides, deadline: float) -> Explanation:
    return lab.explain(sides, case)
