"""Which cases a command works on."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ..contract.facts import Device, Tier
from ..system.errors import OpwatchError
from ..system.text import did_you_mean
from .case import GPU_TIME, Case
from .patterns import (
    as_written,
    branches,
    inside_other_words,
    matching,
    of_operator,
    operator_names,
    partial_names,
    starting_operators,
    unmatched_branches,
)


@dataclass(frozen=True)
class Selection:
    """A case is selected if it meets every condition that is set."""

    # The values of --bench. A case must match at least one.
    patterns: tuple[str, ...] = ()
    # None for every tier.
    tier: Tier | None = Tier.STANDARD
    device: Device | None = None
    # Operators' names, ours or a framework's. A case must belong to one of them.
    operators: tuple[str, ...] = ()
    names: frozenset[str] | None = None
    timings_only: bool = False
    # For each of these that is not empty, a case must have one of its values.
    passes: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    # Whether the cases are to run on a machine that has no GPU.
    without_gpu: bool = False

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise OpwatchError(f"--bench '{pattern}' is not a regular expression: {error}.") from error

    @classmethod
    def of(cls, names: Iterable[str]) -> "Selection":
        """Exactly the cases with these names."""
        return cls(tier=None, names=frozenset(names))

    def pick(self, cases: Iterable[Case]) -> list[Case]:
        """The selected cases. If there are none, raises an error that says why.

        Pass the whole suite, because what a pattern means depends on what it matches there.
        """
        cases = list(cases)
        for operator in self.operators:
            for unknown in _unknown(operator, partial(of_operator, cases=cases)):
                hint = _hint(unknown, {name for case in cases for name in operator_names(case)})
                raise OpwatchError(f"Unknown operator '{unknown}' for this framework or project.{hint}")
        cases = self._in_view(cases)
        picked = self._meeting_all(cases)
        if not picked:
            raise OpwatchError(f"No case is selected: {self.why_none(cases)}")
        return picked

    def pick_to_measure(self, cases: Sequence[Case]) -> list[Case]:
        """Like `pick`, but a run must not pass for something that was asked for and never measured."""
        picked = self.pick(cases)
        if unmet := self.unmet(cases, picked):
            raise OpwatchError("\n".join(["Not everything that was asked for can be measured:", *unmet]))
        return picked

    def _meeting_all(self, cases: Sequence[Case]) -> list[Case]:
        filters = self._filters()
        met = [
            case
            for case in self.in_any_tier(cases)
            if (self.tier is None or self.tier.includes(case.tier))
            and self.device in (None, case.device)
            and all(value_of(case) in wanted for _, wanted, value_of in filters)
        ]
        if not self.without_gpu or self.tier is None or self.device == Device.CUDA or GPU_TIME in self.metrics:
            return met
        # These would only be more rows that say "skipped", unless they are all that was asked for.
        return [case for case in met if not (case.facts.is_large or case.times_device)] or met

    def _in_view(self, cases: list[Case]) -> list[Case]:
        """The names of the wide tier must not change what a pattern means in the others."""
        if self.tier in (None, Tier.WIDE):
            return cases
        others = [case for case in cases if case.tier != Tier.WIDE]
        return others if self.in_any_tier(others) else cases

    def _filters(self) -> list[tuple[str, tuple[str, ...], Callable[[Case], str | None]]]:
        """For each that is set: its option, its values, and how to read a case's value."""
        filters: list[tuple[str, tuple[str, ...], Callable[[Case], str | None]]] = [
            ("--pass", self.passes, lambda case: case.pass_),
            ("--metric", self.metrics, lambda case: case.metric.name),
            ("--dtype", self.dtypes, lambda case: case.facts.dtype),
            ("--layout", self.layouts, lambda case: case.facts.layout),
            ("--mode", self.modes, lambda case: case.mode),
        ]
        return [one for one in filters if one[1]]

    def in_any_tier(self, cases: Sequence[Case]) -> list[Case]:
        """The cases that meet the conditions on names. The others have no say in what a name means."""
        wanted = set(cases)
        if self.patterns:
            wanted &= {case for pattern in self.patterns for case in matching(pattern, cases)}
        if self.operators:
            wanted &= {case for operator in self.operators for case in of_operator(operator, cases)}
        if self.names is not None:
            wanted = {case for case in wanted if case.name in self.names}
        return [case for case in cases if case in wanted and (case.is_timing or not self.timings_only)]

    def warnings(self, cases: Sequence[Case]) -> list[str]:
        """For a command that measures nothing: what was asked for in vain, and how names were read."""
        return [*self.unmet(cases, self._meeting_all(self._in_view(list(cases)))), *self.readings(cases)]

    def names_left_out(self, cases: Sequence[Case], picked: Iterable[Case]) -> list[tuple[str, str]]:
        """The option and the name, for each operator or alternative of a pattern that has none of the picked cases."""
        in_view, chosen = self._in_view(list(cases)), set(picked)
        whole_names = {case.name for case in cases}

        def selected(option: str, name: str) -> set[Case]:
            return _FINDERS[option](name, in_view) & chosen

        return [
            (option, name)
            for option, values in (("--bench", self.patterns), ("--op", self.operators))
            for value in values
            for name in ([value] if value in whole_names else unmatched_branches(value, partial(selected, option)))
            if not selected(option, name)
        ]

    def unmet(self, cases: Sequence[Case], picked: Sequence[Case]) -> list[str]:
        """Why each name or value adds no case to those picked. Among several, such a one is easily overlooked."""
        in_view, reasons = self._in_view(list(cases)), []
        for option, name in self.names_left_out(cases, picked):
            found = list(_FINDERS[option](name, in_view) or _FINDERS[option](name, cases))
            reasons.append(
                f"{option} '{name}': {self._why_none_of(found)}" if found else f"{option}: {_no_match([name], cases)}"
            )
        more = "" if self.tier == Tier.WIDE else " `--tier wide` has more."
        reasons += [
            f"No selected case has {option} {value}.{more if value in known else did_you_mean(value, known) or more}"
            for option, wanted, value_of in self._filters()
            if (known := {str(value_of(case)) for case in in_view})
            for value in wanted
            if not any(value_of(case) == value for case in picked)
        ]
        return list(dict.fromkeys(reasons))

    def readings(self, cases: Sequence[Case]) -> list[str]:
        """The user may have meant an operator that this framework lacks, so a guess is never silent."""
        cases = self._in_view(list(cases))
        loose = [branch for one in self.patterns for branch in branches(one) if not as_written(branch, cases)]
        guesses = [
            f"No operator here is named '{word}', so it is taken to mean {', '.join(operators)}."
            for pattern in [*self.operators, *loose]
            for word, operators in partial_names(pattern, cases).items()
        ]
        whole_words = [
            f"--bench '{branch}' names an operator, so it is not searched inside other words. '.*{branch}' would be."
            for pattern in self.patterns
            for branch in inside_other_words(pattern, cases)
        ]
        return list(dict.fromkeys([*guesses, *whole_words]))

    def why_none(self, cases: Sequence[Case]) -> str:
        if not cases:
            return "the benchmark folder has none."
        if named := self.in_any_tier(cases):
            return self._why_none_of(named)
        if not self.patterns:
            return "none has the name that was asked for."
        if Selection(self.patterns).in_any_tier(cases):
            return f"none that matches is {'of the operators that were named' if self.operators else 'a timing'}."
        return _no_match(self.patterns, cases)

    def _why_none_of(self, named: Sequence[Case]) -> str:
        none = f"none{' that matches' if self.patterns or self.operators else ''}"
        may_be_wide = self._filters() or any(case.tier == Tier.WIDE for case in named)
        advice = " `--tier wide` has more." if may_be_wide and self.tier != Tier.WIDE else ""
        for option, wanted, value_of in self._filters():
            present = sorted({str(value) for case in named if (value := value_of(case))})
            if not (named := [case for case in named if value_of(case) in wanted]):
                others = f" (there is {', '.join(present)})" if present else ""
                return f"{none} has {option} {' or '.join(wanted)}{others}.{advice}"
        in_place = [
            one
            for one in named
            if (not self.tier or self.tier.includes(one.tier)) and self.device in (None, one.device)
        ]
        if in_place:
            is_for_gpu = self.without_gpu and all(case.facts.is_large or case.times_device for case in in_place)
            return f"{none} runs without a GPU." if is_for_gpu else f"{none} also meets the other options."
        places = [f"in the {self.tier} tier"] * bool(self.tier) + [f"on {self.device}"] * bool(self.device)
        tiers = [tier for tier in Tier if any(one.tier == tier and self.device in (None, one.device) for one in named)]
        return f"{none} is {' '.join(places)}.{f' `--tier {tiers[0]}` has more.' if tiers else advice}"


def _asked_for(branch: str, cases: Sequence[Case]) -> set[Case]:
    """Other cases that match can't stand in for an operator that is named."""
    named = {case for case in starting_operators(branch, cases) if branch.startswith(str(case.operator))}
    return named or matching(branch, cases)


_FINDERS: dict[str, Callable[[str, Sequence[Case]], set[Case]]] = {"--bench": _asked_for, "--op": of_operator}


def _unknown(pattern: str, find: Callable[[str], set[Case]]) -> list[str]:
    return unmatched_branches(pattern, find) if find(pattern) else [pattern]


def _no_match(patterns: Sequence[str], cases: Sequence[Case]) -> str:
    words = {word for case in cases for word in [*case.benchmark.name.split("."), *operator_names(case)]}
    return f"no name matches {' or '.join(map(repr, patterns))}.{_hint(branches(patterns[0])[0], words)}"


def _hint(word: str, choices: set[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in sorted(choices, reverse=True)}
    same_letters = by_lower_case.get(word.replace("_", "").lower())
    return did_you_mean(same_letters or word, choices) or did_you_mean(word.lower(), choices)
