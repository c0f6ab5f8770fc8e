"""A benchmark, and its cases: one for each combination of its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pydantic import Field

from .base import Record, TextEnum

GPU_TIME = "gpu_time"


class Tier(TextEnum):
    """`full` and `wide` each include `standard`, which includes `smoke`."""

    SMOKE = "smoke"
    STANDARD = "standard"
    FULL = "full"
    WIDE = "wide"

    def includes(self, other: "Tier") -> bool:
        return other in (self, Tier.SMOKE) or (other == Tier.STANDARD and self != Tier.SMOKE)


class Device(TextEnum):
    CPU = "cpu"
    CUDA = "cuda"


class Pass(TextEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class Mode(TextEnum):
    TRAIN = "train"
    INFERENCE = "inference"
    AUTOCAST = "autocast"
    COMPILE = "compile"


@dataclass(frozen=True)
class Metric:
    """What a case measures, and how it must be treated. The benchmark suite declares these."""

    name: str
    # Whether repeating the measurement gives the same value, as with a count of bytes.
    is_exact: bool = False
    # Whether a case may run in a process that has already run other cases.
    shares_process: bool = False
    # The smallest ratio that counts as a change, whatever --factor is.
    least_factor: float = 1.0
    # For a value that each process gives only once: how many processes to take it from.
    rounds: int | None = None
    # The rough cost of comparing one case, for splitting work evenly.
    cost_ms: int = 1000


@dataclass(frozen=True)
class Variant:
    """How a piece of work is run. The fields that are None do not apply to a plain asv benchmark."""

    device: Device = Device.CPU
    dtype: str | None = None
    layout: str | None = None
    # The accelerated library that is turned off, such as "cudnn".
    library_off: str | None = None
    mode: Mode | None = None


@dataclass(frozen=True)
class Benchmark:
    """An asv benchmark: a function or method, with a grid of parameters."""

    name: str
    # A digest of its code. Values of different versions are never compared.
    version: str = ""
    # asv's kind of benchmark: "time", "memory", "peakmemory" or "track".
    type: str = "time"
    unit: str = "seconds"
    # The module that holds it, below the benchmark folder.
    module: str = ""
    params: tuple[tuple[str, ...], ...] = ()
    # asv gives a number of rounds to timings only.
    rounds: int | None = None
    setup_cache_key: str | None = None
    setup_cache_timeout: float | None = None
    # A digest of its correctness check. A result that passed another version of the check is stale.
    check_version: str = ""
    # For a user's own operator: the version that release 0.1.0 gave the same code.
    former_version: str = ""
    # False for the operators that come with opwatch.
    is_users_own: bool = True
    # Whether its cases are an operator's variants, which a suite has only when they are asked for.
    is_generated: bool = False
    # What `opwatch sweep` can set. Listed only for that command.
    parameters: tuple[str, ...] = ()
    # Set by an attribute of the same name on a `track_` benchmark.
    higher_is_better: bool = False
    # asv's own description, which goes back into benchmarks.json unchanged.
    asv_entry: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


class CaseIdentity(Record):
    """The keys that every JSON report and export gives a case."""

    name: str
    operator: str | None = None
    pass_: Pass | None = Field(default=None, validation_alias="pass", serialization_alias="pass")
    metric: str
    device: Device = Device.CPU
    dtype: str | None = None
    layout: str | None = None
    mode: Mode | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """One combination of a benchmark's parameters. Cases are equal if their names are."""

    name: str
    benchmark: Benchmark = field(repr=False)
    metric: Metric
    # Its position in the benchmark's grid of parameters.
    index: int = 0
    tier: Tier = Tier.SMOKE
    variant: Variant = Variant()
    timeout: float | None = None
    # The remaining fields are set for operators only.
    operator: str | None = None
    # The operator's names in the frameworks, such as conv2d for convolution_2d.
    aliases: tuple[str, ...] = ()
    implementation: str | None = None
    pass_: Pass | None = None
    # Cases of one operator that have the same `work` compute the same function of the same values.
    work: str | None = None
    shape: tuple[int, ...] = ()
    # For a case of a sweep: the memory that it needs on each side.
    needed_bytes: int | None = None
    # Whether it is sized to fill a GPU.
    is_large: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def version(self) -> str:
        return self.benchmark.version

    @property
    def device(self) -> Device:
        return self.variant.device

    @property
    def is_timing(self) -> bool:
        """Whether it times repeated calls. Any other case gives one value each time that it is run."""
        return self.benchmark.type == "time"

    @property
    def times_device(self) -> bool:
        """Whether its time is the GPU's own, without the host's part."""
        return self.metric.name == GPU_TIME

    @property
    def shares_process(self) -> bool:
        """A full-size case gets a process of its own, because it may need all the memory."""
        return self.metric.shares_process and self.tier != Tier.FULL

    @property
    def setup_key(self) -> tuple[object, ...]:
        """Cases with the same key share one setup, if they run one after another in one process."""
        owner, _, arguments = self.name.partition("(")
        return (owner.rpartition(".")[0], arguments) if self.operator else (self.name,)

    def factor(self, requested: float) -> float:
        """The factor that this case is judged by."""
        return max(requested, self.metric.least_factor)

    def identity(self) -> CaseIdentity:
        return CaseIdentity(
            name=self.name,
            operator=self.operator,
            pass_=self.pass_,
            metric=self.metric.name,
            device=self.device,
            dtype=self.variant.dtype,
            layout=self.variant.layout,
            mode=self.variant.mode,
        )


def case_names(benchmark_name: str, params: Sequence[Sequence[str]]) -> list[str]:
    """The names that asv gives a benchmark's cases, in the order of its grid."""
    if not params:
        return [benchmark_name]
    return [f"{benchmark_name}({', '.join(values)})" for values in product(*params)]
