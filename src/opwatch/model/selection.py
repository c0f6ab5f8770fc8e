"""Which cases a command works on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..system.errors import OpwatchError
from ..system.text import did_you_mean
from .case import Case, Device, Tier


@dataclass(frozen=True)
class Selection:
    """A case is selected if it meets every condition that is set."""

    # The values of --bench. A case must match at least one.
    patterns: tuple[str, ...] = ()
    tier: Tier = Tier.STANDARD
    device: Device | None = None
    operators: tuple[str, ...] = ()
    names: frozenset[str] | None = None
    timings_only: bool = False

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise OpwatchError(f"--bench '{pattern}' is not a regular expression: {error}.") from error

    @classmethod
    def of(cls, names: Iterable[str]) -> "Selection":
        """Exactly the cases with these names."""
        return cls(tier=Tier.FULL, names=frozenset(names))

    def includes(self, case: Case) -> bool:
        return self.tier.includes(case.tier) and self.device in (None, case.device) and self.matches(case)

    def pick(self, cases: Iterable[Case]) -> list[Case]:
        """The selected cases. If there are none, raises an error that says why."""
        cases = list(cases)
        known = {case.operator or "" for case in cases}
        for operator in set(self.operators) - known:
            raise OpwatchError(f"Unknown operator '{operator}'.{did_you_mean(operator, known)}")
        picked = [case for case in cases if self.includes(case)]
        if not picked:
            raise OpwatchError(f"No case is selected: {self.why_none(cases)}")
        return picked

    def warnings(self, cases: Sequence[Case]) -> list[str]:
        """One for each pattern that matches nothing. Among several patterns, a misspelt one is easy to miss."""
        singles = [Selection((pattern,)) for pattern in self.patterns]
        return [f"--bench: {one.why_none(cases)}" for one in singles if not any(map(one.matches, cases))]

    def matches(self, case: Case) -> bool:
        """Like `includes`, but for any tier and device."""
        if (self.names is not None and case.name not in self.names) or (self.timings_only and not case.is_timing):
            return False
        if self.operators and case.operator not in self.operators:
            return False
        # A case's name has the class name, LogSoftmax, so `--bench log_softmax` needs the operator's name too.
        is_named = case.operator in self.patterns or case.name in self.patterns
        return not self.patterns or is_named or any(re.search(pattern, case.name) for pattern in self.patterns)

    def why_none(self, cases: Sequence[Case]) -> str:
        if not cases:
            return "the benchmark folder has none."
        if any(map(self.matches, cases)):
            device = f" on {self.device}" if self.device else ""
            return f"none{' that matches' if self.patterns else ''} is in the {self.tier} tier{device}."
        if not self.patterns:
            return "none has the name that was asked for."
        words = {word for case in cases for word in [*case.benchmark.name.split("."), case.operator or ""]}
        by_lower_case = {word.lower(): word for word in sorted(words, reverse=True)}
        same_letters = by_lower_case.get(self.patterns[0].replace("_", "").lower())
        hint = did_you_mean(same_letters or self.patterns[0], words)
        return f"no name matches {' or '.join(map(repr, self.patterns))}.{hint}"
