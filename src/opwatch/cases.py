"""A case is one combination of a benchmark's parameters. This module lists and selects them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from .console import say
from .errors import OpwatchError, did_you_mean

TIERS = ("smoke", "standard", "full")
DEVICES = ("cpu", "cuda")

# One entry of asv's benchmarks.json.
Benchmark = Mapping[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    benchmark: Benchmark = field(compare=False, repr=False)
    index: int = field(compare=False)
    # What the harness says of it. A plain asv benchmark has nothing here.
    facts: Mapping[str, Any] = field(compare=False, repr=False)

    @property
    def tier(self) -> str:
        return str(self.facts.get("tier", "smoke"))

    @property
    def device(self) -> str:
        return str(self.facts.get("device", "cpu"))

    @property
    def metric(self) -> str:
        return str(self.facts.get("metric", self.benchmark["type"]))

    @property
    def shares_process(self) -> bool:
        """A full-size case may need all the memory, and a first call needs a new process."""
        return self.facts.get("metric") in ("time", "memory") and self.tier != "full"

    def factor(self, asked: float) -> float:
        return max(asked, self.facts.get("least_factor", 1))

    def timeout(self, default: float) -> float:
        return float(self.facts.get("timeout") or self.benchmark.get("timeout") or default)

    def identity(self) -> dict[str, Any]:
        """The keys that every JSON report gives a case."""
        return {
            "name": self.name,
            "operator": self.facts.get("operator"),
            "pass": self.facts.get("pass"),
            "metric": self.metric,
            "device": self.device,
        }


def case_names(name: str, params: Sequence[Sequence[str]]) -> list[str]:
    return [f"{name}({', '.join(values)})" for values in product(*params)] if params else [name]


def cases_of(benchmarks: Iterable[Benchmark]) -> Iterator[Case]:
    for benchmark in benchmarks:
        shared = dict(benchmark.get("opwatch", {}))
        names = case_names(benchmark["name"], benchmark["params"])
        for index, (name, own) in enumerate(zip(names, shared.pop("cases", [{}] * len(names)), strict=True)):
            # asv's parameters form a full grid, but cuDNN off on a CPU, say, is no case.
            if own is not None:
                yield Case(name, benchmark, index, {**shared, **own})


@dataclass(frozen=True)
class Selection:
    patterns: tuple[str, ...] = ()
    tier: str = "standard"
    device: str | None = None
    operators: tuple[str, ...] = ()
    names: frozenset[str] | None = None
    metric: str | None = None

    def __post_init__(self) -> None:
        for kind, value, known in (("tier", self.tier, TIERS), ("device", self.device, DEVICES)):
            if value is not None and value not in known:
                choices = ", ".join(known)
                raise OpwatchError(f"Unknown {kind} '{value}' (choose {choices}).{did_you_mean(value, known)}")
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise OpwatchError(f"--bench '{pattern}' is not a regular expression: {error}.") from error

    @classmethod
    def from_environment(cls, patterns: Iterable[str] | None = None) -> "Selection":
        tier, device = os.environ.get("OPWATCH_TIER"), os.environ.get("OPWATCH_DEVICE")
        return cls(tuple(patterns or ()), tier or "standard", device or None)

    @classmethod
    def of(cls, names: Iterable[str]) -> "Selection":
        return cls(tier="full", names=frozenset(names))

    def includes(self, case: Case) -> bool:
        in_tier = TIERS.index(case.tier) <= TIERS.index(self.tier)
        return in_tier and self.device in (None, case.device) and self._matches(case)

    def pick(self, cases: Iterable[Case]) -> list[Case]:
        cases = list(cases)
        known = {case.facts.get("operator") or "" for case in cases}
        for operator in set(self.operators) - known:
            raise OpwatchError(f"Unknown operator '{operator}'.{did_you_mean(operator, known)}")
        picked = [case for case in cases if self.includes(case)]
        if not picked:
            raise OpwatchError(f"No case is selected: {self._why_none(cases)}")
        # With others beside it, a misspelt pattern would leave its cases out unnoticed.
        for pattern in self.patterns if len(self.patterns) > 1 else ():
            alone = Selection((pattern,))
            if not any(map(alone._matches, cases)):
                say(f"--bench: {alone._why_none(cases)}")
        return picked

    def _matches(self, case: Case) -> bool:
        if (self.names is not None and case.name not in self.names) or self.metric not in (None, case.metric):
            return False
        if self.operators and case.facts.get("operator") not in self.operators:
            return False
        # Names hold the class, so `--bench log_softmax` would otherwise find nothing.
        named = case.facts.get("operator") in self.patterns or case.name in self.patterns
        return not self.patterns or named or any(re.search(pattern, case.name) for pattern in self.patterns)

    def _why_none(self, cases: list[Case]) -> str:
        if not cases:
            return "the benchmark folder has none."
        if any(map(self._matches, cases)):
            device = f" on {self.device}" if self.device else ""
            return f"none{' that matches' if self.patterns else ''} is in the {self.tier} tier{device}."
        if not self.patterns:
            return "none has the name that was asked for."
        words = {
            word for case in cases for word in [*case.benchmark["name"].split("."), case.facts.get("operator") or ""]
        }
        folded = {word.lower(): word for word in sorted(words, reverse=True)}
        exact = folded.get(self.patterns[0].replace("_", "").lower())
        hint = did_you_mean(exact or self.patterns[0], words)
        return f"no name matches {' or '.join(map(repr, self.patterns))}.{hint}"
