"""The replies that a worker sends."""

from typing import Any

from ..model.base import Record
from ..model.measurement import Failure
from ..model.suite import BrokenModule


class Failed(Record):
    failure: Failure


class Description(Record):
    # As in asv's benchmarks.json.
    benchmarks: list[dict[str, Any]]
    broken: list[BrokenModule]
    is_safe_to_fork: bool


class Packages(Record):
    packages: dict[str, str]


class Proposal(Record):
    """A side's proposal for how to take turns."""

    # For one call.
    seconds: float
    # How many calls a sample should hold, or None if the benchmark fixes that.
    calls: int | None
    # How many threads the process has.
    threads: int
    # Whether `seconds` is the only sample that this process may give.
    times_first_call: bool = False


class Turn(Record):
    seconds: float


class RunResult(Record):
    """A timing has samples. Any other benchmark has a value."""

    samples: tuple[float, ...] = ()
    calls_in_sample: int | None = None
    value: Any = None


class Profiled(Record):
    import_path: list[str]


class Dispatches(Record):
    # By the name of an operator or kernel: how often one call of the case runs it, and the seconds that takes.
    dispatches: dict[str, tuple[float, float]]
