"""The contents of a benchmark folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from ..system.credentials import known_secrets_in
from ..system.errors import OpwatchError
from .base import Record
from .case import Benchmark, Case, Device, Metric, Mode, Pass, Tier, Variant, case_names

# The metric of a plain asv benchmark is its type. These types differ from Metric's defaults.
_ASV_METRICS = {"time": Metric("time", cost_ms=400), "memory": Metric("memory", is_exact=True, cost_ms=30)}


@dataclass(frozen=True)
class BrokenModule:
    """A file in the benchmark folder that can't be imported."""

    # Its dotted name below the folder, which is empty for the folder's own __init__.py.
    module: str
    file: PurePath
    reason: str
    # Whether the error suggests that the file needs the code under test to be installed.
    needs_build: bool = False

    def holds(self, benchmark: Benchmark) -> bool:
        return not self.module or f"{benchmark.module}.".startswith(f"{self.module}.")


@dataclass(frozen=True)
class Suite:
    folder: PurePath
    benchmarks: tuple[Benchmark, ...] = ()
    # Sorted by benchmark name, then in the order of the grid.
    cases: tuple[Case, ...] = ()
    broken: tuple[BrokenModule, ...] = ()

    @classmethod
    def from_asv(
        cls, folder: PurePath, entries: Iterable[Mapping[str, Any]], broken: Iterable[BrokenModule] = ()
    ) -> "Suite":
        """Convert asv's descriptions of benchmarks, as benchmarks.json holds them."""
        parsed = [_parse_entry(entry) for entry in entries]
        cases = (case for _, own in sorted(parsed, key=lambda pair: pair[0].name) for case in own)
        return cls(folder, tuple(benchmark for benchmark, _ in parsed), tuple(cases), tuple(broken))

    def joined_with(self, other: "Suite") -> "Suite":
        """The benchmarks of either suite, preferring this one's, and the files that are broken in both."""
        entries = {benchmark.name: benchmark.asv_entry for benchmark in [*other.benchmarks, *self.benchmarks]}
        broken_there = {one.module for one in other.broken}
        return Suite.from_asv(self.folder, entries.values(), (one for one in self.broken if one.module in broken_there))

    @property
    def import_errors(self) -> tuple[str, ...]:
        return tuple(f"{self.folder / one.file} can't be imported: {one.reason}" for one in self.broken)


def require_no_secret_parameters(entries: Iterable[Mapping[str, Any]]) -> None:
    """For benchmarks that are about to be stored. A case's name holds its parameters, so they can't be left out."""
    for entry in entries:
        if known_secrets_in(repr(entry.get("params"))):
            raise OpwatchError(
                f"A parameter of {entry['name']} is a secret, and results would be named after it. "
                "Read it from an environment variable in the benchmark's `setup` instead."
            )


class _CaseFacts(Record):
    tier: Tier = Tier.SMOKE
    device: Device = Device.CPU
    work: str | None = None
    shape: tuple[int, ...] = ()
    dtype: str | None = None
    layout: str | None = None
    library_off: str | None = None
    timeout: float | None = None
    mode: Mode = Mode.TRAIN
    needed_bytes: int | None = None
    is_large: bool = False


class _OperatorFacts(Record):
    """What the harness adds to asv's description, under the key `opwatch`."""

    operator: str | None = None
    aliases: tuple[str, ...] = ()
    in_catalogue: bool = False
    check_version: str = ""
    former_version: str = ""
    is_generated: bool = False
    parameters: tuple[str, ...] = ()
    implementation: str | None = None
    pass_: Pass | None = Field(default=None, alias="pass")
    metric: str
    is_exact: bool = False
    shares_process: bool = False
    least_factor: float = 1.0
    rounds: int | None = None
    cost_ms: int = 1000
    # One for each point of asv's grid. None marks a point that is not a case, such as cuDNN off on a CPU.
    cases: tuple[_CaseFacts | None, ...]


class _AsvEntry(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    version: str = ""
    type: str = "time"
    unit: str = "unit"
    module: str | None = None
    params: tuple[tuple[str, ...], ...] = ()
    rounds: int | None = None
    timeout: float | None = None
    setup_cache_key: str | None = None
    setup_cache_timeout: float | None = None
    higher_is_better: bool = False
    opwatch: _OperatorFacts | None = None


def _parse_entry(raw: Mapping[str, Any]) -> tuple[Benchmark, list[Case]]:
    try:
        entry = _AsvEntry.model_validate({key: value for key, value in raw.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        attribute = ".".join(map(str, problem["loc"]))
        raise OpwatchError(f"The benchmark {raw.get('name')} has a bad `{attribute}`: {problem['msg']}.") from error
    benchmark = Benchmark(
        name=entry.name,
        version=entry.version,
        type=entry.type,
        unit=entry.unit,
        # asv's own discovery, and earlier releases of opwatch, did not record the module.
        module=entry.name.partition(".")[0] if entry.module is None else entry.module,
        params=entry.params,
        rounds=entry.rounds,
        setup_cache_key=entry.setup_cache_key,
        setup_cache_timeout=entry.setup_cache_timeout,
        check_version=entry.opwatch.check_version if entry.opwatch else "",
        former_version=entry.opwatch.former_version if entry.opwatch else "",
        is_users_own=not (entry.opwatch and entry.opwatch.in_catalogue),
        is_generated=bool(entry.opwatch and entry.opwatch.is_generated),
        parameters=entry.opwatch.parameters if entry.opwatch else (),
        higher_is_better=entry.higher_is_better,
        asv_entry=raw,
    )
    names, facts = case_names(entry.name, entry.params), entry.opwatch
    if facts is None:
        metric = _ASV_METRICS.get(entry.type, Metric(entry.type))
        return benchmark, [Case(name, benchmark, metric, i, timeout=entry.timeout) for i, name in enumerate(names)]
    metric = Metric(facts.metric, facts.is_exact, facts.shares_process, facts.least_factor, facts.rounds, facts.cost_ms)
    return benchmark, [
        Case(
            name,
            benchmark,
            metric,
            index,
            tier=own.tier,
            variant=Variant(own.device, own.dtype, own.layout, own.library_off, own.mode if own.work else None),
            timeout=own.timeout or entry.timeout,
            operator=facts.operator,
            aliases=facts.aliases,
            implementation=facts.implementation,
            pass_=facts.pass_,
            work=own.work,
            shape=own.shape,
            needed_bytes=own.needed_bytes,
            is_large=own.is_large,
        )
        for index, (name, own) in enumerate(zip(names, facts.cases, strict=True))
        if own is not None
    ]
