"""A benchmark, and its cases: one for each combination of its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pydantic import ConfigDict, Field, with_config

from ..contract.facts import BenchmarkFacts, CaseFacts, Device, MetricFacts, Mode, Pass, Tier
from ..contract.sweep import KERNELS_MODULE
from .base import Record

GPU_TIME = "gpu_time"


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True)
class Benchmark:
    """An asv benchmark: a function or method, with a grid of parameters. Most fields are keys of asv's description."""

    name: str
    # What its `opwatch` attribute says. For a plain asv benchmark they give only the metric.
    facts: BenchmarkFacts = field(default=BenchmarkFacts(MetricFacts("time")), hash=False, repr=False)
    # A digest of its code. Values of different versions are never compared.
    version: str = ""
    # asv's kind of benchmark: "time", "memory", "peakmemory" or "track".
    type: str = "time"
    unit: str = "unit"
    # The module that holds it, below the benchmark folder.
    module: str = ""
    params: tuple[tuple[str, ...], ...] = ()
    # asv gives a number of rounds to timings only.
    rounds: int | None = None
    timeout: float | None = None
    setup_cache_key: str | None = None
    setup_cache_timeout: float | None = None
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
    """One combination of a benchmark's parameters. Cases are equal if their names are.

    The facts that most code asks for are properties, so that a caller need not know whose they are.
    """

    name: str
    benchmark: Benchmark = field(repr=False)
    facts: CaseFacts = field(default=CaseFacts(), repr=False)
    # Its position in the benchmark's grid of parameters.
    index: int = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def version(self) -> str:
        return self.benchmark.version

    @property
    def metric(self) -> MetricFacts:
        return self.benchmark.facts.metric

    @property
    def operator(self) -> str | None:
        return self.benchmark.facts.operator

    @property
    def implementation(self) -> str | None:
        return self.benchmark.facts.implementation

    @property
    def is_kernel(self) -> bool:
        """Whether it is of a function that --kernel names."""
        return self.benchmark.module == KERNELS_MODULE

    @property
    def pass_(self) -> Pass | None:
        return self.benchmark.facts.pass_

    @property
    def tier(self) -> Tier:
        return self.facts.tier

    @property
    def device(self) -> Device:
        return self.facts.device

    @property
    def work(self) -> str | None:
        return self.facts.work

    @property
    def shape(self) -> tuple[int, ...]:
        return self.facts.shape

    @property
    def mode(self) -> Mode | None:
        return self.facts.mode if self.work else None

    @property
    def timeout(self) -> float | None:
        return self.facts.timeout or self.benchmark.timeout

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
            dtype=self.facts.dtype,
            layout=self.facts.layout,
            mode=self.mode,
        )


def case_names(benchmark_name: str, params: Sequence[Sequence[str]]) -> list[str]:
    """The names that asv gives a benchmark's cases, in the order of its grid."""
    if not params:
        return [benchmark_name]
    return [f"{benchmark_name}({', '.join(values)})" for values in product(*params)]
