"""What comes of running one case in one build."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from ..system.credentials import hide
from .base import Record, TextEnum
from .case import Case
from .gpu import GpuConditions, GpuWork


class Status(TextEnum):
    MEASURED = "measured"
    # A device, function or keyword is missing, or there is too little memory.
    SKIPPED = "skipped"
    # The output failed the correctness check.
    WRONG = "wrong"
    # The case raised an exception.
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    # The revision could not be built.
    UNBUILT = "unbuilt"

    @property
    def in_words(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True)
class Failure:
    """Why a case gave no value. A skip is one kind."""

    status: Status
    reason: str
    # What the case printed, and any traceback.
    detail: str = ""
    # Whether it was skipped because it would not fit in memory.
    lacks_memory: bool = False
    # Whether a skip is for a package beside the framework, such as torchvision, that can't be imported.
    lacks_companion: bool = False
    # Whether a skip is for a function or keyword that a user's own declaration names, and the build lacks.
    may_be_typo: bool = False
    # Whether a skip is for a GPU that is there, but is unusable or disturbed. It says nothing about the revision.
    is_machine_fault: bool = False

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
    # Whatever a benchmark that is not a timing returned. asv allows any JSON value.
    value: Any = None
    failure: Failure | None = None
    # cProfile's data, for `asv run --profile`.
    profile: bytes | None = None
    output: str = ""
    seconds_spent: float = 0.0
    context: RunContext | None = None
    gpu_work: GpuWork | None = None
