"""What comes of running one case in one build."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from ..contract.messages import GpuEffort, RawFailure, Status
from ..contract.text_enum import TextEnum
from ..system.credentials import hide
from .base import Record
from .case import Case
from .gpu import GpuConditions


@dataclass(frozen=True)
class Failure(RawFailure):
    """Why a case gave no value, with any secret hidden. A skip is one kind."""

    def __post_init__(self) -> None:
        # Both quote the code under test, and go into results and reports.
        object.__setattr__(self, "reason", hide(self.reason))
        object.__setattr__(self, "detail", hide(self.detail))

    @property
    def is_skip(self) -> bool:
        return self.status == Status.SKIPPED

    @property
    def leaves_gap(self) -> bool:
        """Whether the case should have had a value, so that the run is no pass."""
        return self.is_machine_fault or not self.is_skip


class CaseFailed(Exception):
    def __init__(self, failure: Failure, deserves_retry: bool = False) -> None:
        super().__init__(failure.reason)
        self.failure = failure
        # True if the process had run other cases, one of which may be to blame.
        self.deserves_retry = deserves_retry


class Source(TextEnum):
    """Where the value of a point in a series comes from."""

    # The revision was measured alone.
    MEASURED = "measured"
    # Another revision's value, and the ratios of paired comparisons.
    PAIRED = "paired"
    # The value of a revision in which the case runs the same code.
    CARRIED = "carried"


class RunContext(Record):
    """The software that a case ran on. It is recorded, but a change in it does not end a series."""

    packages: dict[str, str] = Field(default_factory=dict)
    platform: str | None = None
    gpu_driver: str | None = None
    # The machine's own. One from NVIDIA's wheels is among the packages.
    cuda_toolkit: str | None = Field(default=None, exclude_if=lambda found: found is None)
    gpu_conditions: GpuConditions | None = Field(default=None, exclude_if=lambda found: found is None)

    @property
    def software(self) -> "RunContext":
        """Without what differs from one moment to the next."""
        return self.model_copy(update={"gpu_conditions": None}) if self.gpu_conditions else self


@dataclass(frozen=True)
class Machine:
    name: str
    # The hardware, as asv stores it in machine.json.
    description: Mapping[str, Any]


@dataclass(frozen=True)
class Measurement:
    """It has samples, a value, or a failure."""

    case: Case
    # Seconds for one call.
    samples: tuple[float, ...] = ()
    calls_in_sample: int | None = None
    # The median of each round's samples.
    round_medians: tuple[float, ...] = ()
    # Whatever a benchmark that is not a timing returned. asv allows any JSON value.
    value: Any = None
    failure: Failure | None = None
    # cProfile's data, for `asv run --profile`.
    profile: bytes | None = None
    output: str = ""
    seconds_spent: float = 0.0
    context: RunContext | None = None
    gpu_effort: GpuEffort | None = None
    # What one call of an operator takes and returns.
    bytes_moved: int | None = None
