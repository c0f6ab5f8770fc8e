"""What a job can do on a worker. Each function's last three arguments are supplied there."""

from collections.abc import Sequence
from dataclasses import replace

from ...builds.targets import RevisionTarget, Target
from ...model.case import Case
from ...model.comparison import Comparison, Plan
from ...model.explanation import Explanation
from ...model.footprint import CodeList
from ...model.measurement import Measurement
from ...model.selection import Selection
from ...model.suite import Suite
from ..local import LocalLab
from ..protocol import Sides


def build(lab: LocalLab, targets: Sequence[Target], deadline: float) -> None:
    lab.build(targets)


def discover(lab: LocalLab, targets: Sequence[Target], deadline: float) -> Suite:
    return lab.discover(targets)


def survey(selection: Selection, factor: float, lab: LocalLab, sides: Sides, deadline: float) -> Comparison:
    return lab.survey(sides, selection, factor)


def compare(selection: Selection, plan: Plan, lab: LocalLab, sides: Sides, deadline: float) -> Comparison:
    return lab.compare(sides, selection, replace(plan, deadline=deadline))


def measure(
    cases: Sequence[Case], lab: LocalLab, targets: Sequence[RevisionTarget], deadline: float
) -> list[Measurement]:
    return [one for _, finished in lab.measure({targets[0]: cases}) for one in finished]


def list_code(
    cases: Sequence[Case], lab: LocalLab, targets: Sequence[Target], deadline: float
) -> dict[str, CodeList] | None:
    return lab.list_code(targets[0], cases)


def explain(case: Case, lab: LocalLab, sides: Sides, deadline: float) -> Explanation:
    return lab.explain(sides, case)
