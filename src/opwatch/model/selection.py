"""Which cases a command works on."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ..system.errors import OpwatchError
from ..system.text import did_you_mean
from .case import Case, Device, Tier
from .patterns import (
    as_written,
    branches,
    matching,
    of_operator,
    operator_names,
    operators_left_out,
    partial_names,
    unmatched_branches,
)


@dataclass(frozen=True)
class Selection:
    """A case is selected if it meets every condition that is set."""

    # The values of --bench. A case must match at least one.
    patterns: tuple[str, ...] = ()
    tier: Tier = Tier.STANDARD
    device: Device | None = None
    # Operators' names, ours or a framework's. A case must belong to one of them.
    operators: tuple[str, ...] = ()
    names: frozenset[str] | None = None
    timings_only: bool = False

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise OpwatchError(f"--bench '{pattern}' is not a regular expression: {error}.") from error

    @classmethod
    def of(cls, names: Iterable[str]) -> "Selection":
        """Exactly the cases with these names."""
        return cls(tier=Tier.FULL, names=frozenset(names))

    def pick(self, cases: Iterable[Case]) -> list[Case]:
        """The selected cases. If there are none, raises an error that says why.

        Pass the whole suite, because what a pattern means depends on what it matches there.
        """
        cases = list(cases)
        for operator in self.operators:
            for unknown in _unknown(operator, partial(of_operator, cases=cases)):
                names = {name for case in cases for name in operator_names(case)}
                raise OpwatchError(f"Unknown operator '{unknown}'.{_hint(unknown, names)}")
        picked = [
            case
            for case in self.in_any_tier(cases)
            if self.tier.includes(case.tier) and self.device in (None, case.device)
        ]
        if not picked:
            raise OpwatchError("\n".join([f"No case is selected: {self.why_none(cases)}", *self._left_out(cases)]))
        return picked

    def in_any_tier(self, cases: Sequence[Case]) -> list[Case]:
        """The cases that meet every condition but the tier and the device, which have no say in what a name means."""
        wanted = set(cases)
        if self.patterns:
            wanted &= {case for pattern in self.patterns for case in matching(pattern, cases)}
        if self.operators:
            wanted &= {case for operator in self.operators for case in of_operator(operator, cases)}
        if self.names is not None:
            wanted = {case for case in wanted if case.name in self.names}
        return [case for case in cases if case in wanted and (case.is_timing or not self.timings_only)]

    def warnings(self, cases: Sequence[Case]) -> list[str]:
        """What the patterns ask for and do not get. Among several names, one that is missing is easy to overlook."""
        whole_names = {case.name for case in cases}
        unknown = [
            _no_match([branch], cases)
            for pattern in self.patterns
            if pattern not in whole_names
            for branch in _unknown(pattern, partial(matching, cases=cases))
        ]
        # The user may have meant an operator that this framework lacks, so a guess is never silent.
        guesses = [
            f"No operator here is named '{word}', so it is taken to mean {', '.join(operators)}."
            for pattern in [*self.operators, *(one for one in self.patterns if not as_written(one, cases))]
            for word, operators in partial_names(pattern, cases).items()
        ]
        return list(dict.fromkeys([*(f"--bench: {reason}" for reason in unknown), *guesses, *self._left_out(cases)]))

    def why_none(self, cases: Sequence[Case]) -> str:
        if not cases:
            return "the benchmark folder has none."
        if self.in_any_tier(cases):
            device = f" on {self.device}" if self.device else ""
            return f"none{' that matches' if self.patterns else ''} is in the {self.tier} tier{device}."
        if not self.patterns:
            return "none has the name that was asked for."
        if Selection(self.patterns).in_any_tier(cases):
            return f"none that matches is {'of the operators that were named' if self.operators else 'a timing'}."
        return _no_match(self.patterns, cases)

    def _left_out(self, cases: Sequence[Case]) -> list[str]:
        selected = {case.operator for case in Selection(self.patterns).in_any_tier(cases)}
        return [
            f"--bench '{pattern}' matches some names as it is written, so it leaves out {', '.join(missing)}. "
            f"To select {'it' if len(missing) == 1 else 'them'}, add --bench {' --bench '.join(missing)}."
            for pattern in self.patterns
            if (missing := [one for one in operators_left_out(pattern, cases) if one not in selected])
        ]


def _unknown(pattern: str, find: Callable[[str], set[Case]]) -> list[str]:
    return unmatched_branches(pattern, find) if find(pattern) else [pattern]


def _no_match(patterns: Sequence[str], cases: Sequence[Case]) -> str:
    words = {word for case in cases for word in [*case.benchmark.name.split("."), *operator_names(case)]}
    return f"no name matches {' or '.join(map(repr, patterns))}.{_hint(branches(patterns[0])[0], words)}"


def _hint(word: str, choices: set[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in sorted(choices, reverse=True)}
    same_letters = by_lower_case.get(word.replace("_", "").lower())
    return did_you_mean(same_letters or word, choices) or did_you_mean(word.lower(), choices)
