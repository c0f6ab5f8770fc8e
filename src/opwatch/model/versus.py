"""The entries of a side-by-side table: different ways of computing the same thing."""

from dataclasses import dataclass
from typing import NamedTuple

from ..contract.facts import Device
from ..contract.messages import GpuEffort
from .case import Case
from .comparison import Finding
from .measurement import Failure


class Axes(NamedTuple):
    """What can differ between entries, from the largest kind of difference to the smallest."""

    framework: str
    device: Device
    implementation: str | None
    layout: str | None
    library_off: str | None


@dataclass(frozen=True)
class Entry:
    framework: str
    case: Case
    failure: Failure | None = None
    # The entry that this one is compared with. The first entry of a table has none.
    baseline: "Entry | None" = None
    # This entry as the head, and its baseline as the base.
    finding: Finding | None = None
    seconds: float | None = None
    # Given for `gpu_time`.
    gpu_effort: GpuEffort | None = None

    @property
    def computation(self) -> tuple[str, ...]:
        """The operator, size, pass and any metric but `time`. Entries that agree in these belong in one table."""
        case = self.case
        return str(case.operator), str(case.work), str(case.pass_), *{case.metric.name} - {"time"}

    @property
    def is_machine_fault(self) -> bool:
        return bool(self.failure and self.failure.is_machine_fault) or bool(
            self.finding and self.finding.is_machine_fault
        )

    @property
    def axes(self) -> Axes:
        facts = self.case.facts
        return Axes(self.framework, facts.device, self.case.implementation, facts.layout, facts.library_off)

    def differences(self, other: "Entry") -> list[bool]:
        """Whether each axis differs. Sorting by this list puts the most similar entry first."""
        return [ours != theirs for ours, theirs in zip(self.axes, other.axes, strict=True)]
