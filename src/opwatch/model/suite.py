"""The contents of a benchmark folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from ..contract.facts import BenchmarkFacts, CaseFacts, MetricFacts, fields_in
from ..contract.messages import BrokenModule
from ..system.credentials import known_secrets_in
from ..system.errors import OpwatchError
from .base import validator_of
from .case import Benchmark, Case, case_names

# The metric of a plain asv benchmark is its type. These types differ from the defaults.
_ASV_METRICS = {"time": MetricFacts("time", cost_ms=400), "memory": MetricFacts("memory", is_exact=True, cost_ms=30)}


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
        benchmarks = {benchmark.name: benchmark for benchmark in [*other.benchmarks, *self.benchmarks]}
        own = {benchmark.name for benchmark in self.benchmarks}
        cases = [*self.cases, *(case for case in other.cases if case.benchmark.name not in own)]
        cases.sort(key=lambda case: case.benchmark.name)
        broken_there = {one.module for one in other.broken}
        broken = tuple(one for one in self.broken if one.module in broken_there)
        return Suite(self.folder, tuple(benchmarks.values()), tuple(cases), broken)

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


def _parse_entry(raw: Mapping[str, Any]) -> tuple[Benchmark, list[Case]]:
    given = {key: value for key, value in raw.items() if value is not None}
    # asv's own discovery, and earlier releases of opwatch, did not record the module.
    given.setdefault("module", str(raw.get("name")).partition(".")[0])
    attribute, kind = given.get("opwatch"), str(given.get("type", "time"))
    if attribute is None:
        given["facts"] = BenchmarkFacts(_ASV_METRICS.get(kind, MetricFacts(kind)), cases=())
    else:
        given["facts"] = fields_in(attribute) if isinstance(attribute, Mapping) else attribute
    try:
        benchmark = validator_of(Benchmark).validate_python({**given, "asv_entry": raw})
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join("opwatch" if one == "facts" else str(one) for one in problem["loc"])
        raise OpwatchError(f"The benchmark {raw.get('name')} has a bad `{place}`: {problem['msg']}.") from error
    names = case_names(benchmark.name, benchmark.params)
    points = zip(names, benchmark.facts.cases or [CaseFacts()] * len(names), strict=True)
    return benchmark, [Case(name, benchmark, facts, index) for index, (name, facts) in enumerate(points) if facts]
