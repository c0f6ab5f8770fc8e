"""What a search asks about two positions in a range, and how it reads the answers."""

from collections.abc import Callable, Collection, Mapping

from ...model.comparison import are_main_cases_unsure
from ...model.question import Purpose
from ...model.verdict import Outcome, Verdict
from ...system.errors import OpwatchError

# By case name.
Outcomes = Mapping[str, Outcome]
# Takes the old and the new position, and the names of cases. Returns no outcomes if a revision does not build.
Compare = Callable[[Purpose, int, int, Collection[str]], Outcomes]

# A change of this many times the factor's margin is too large to be part of a creep.
CLEAR_MARGINS = 2


def changed(outcomes: Outcomes) -> dict[str, Outcome]:
    return {name: outcome for name, outcome in outcomes.items() if outcome.verdict.is_change}


def has_run(outcome: Outcome) -> bool:
    """Whether both sides gave a value. There may still be no ratio, as from 0 to 50."""
    return outcome.ratio is not None or outcome.head_value is not None


def looks_changed(outcome: Outcome, margins: float = 1) -> bool:
    """Whether the values point to a change, whatever the verdict."""
    if outcome.ratio is None:
        return has_run(outcome) and outcome.head_value != outcome.base_value
    return outcome.is_past_factor(margins)


def is_in_doubt(outcome: Outcome) -> bool:
    """Whether a full comparison left open what may well be a change."""
    return outcome.incomplete or (outcome.verdict == Verdict.UNSURE and looks_changed(outcome))


def doubts_at_ends(ends: Outcomes) -> Outcomes:
    """If nothing at all was decided, every unsure case is in doubt. Raises an error if no case even runs."""
    if not any(has_run(outcome) or outcome.verdict == Verdict.BROKEN for outcome in ends.values()):
        raise OpwatchError(f"No selected case runs: {next(iter(ends.values())).reason}")
    is_none_decided = all(outcome.verdict in (Verdict.UNSURE, Verdict.SKIPPED) for outcome in ends.values())
    is_none_decided |= are_main_cases_unsure(ends.values())
    return {
        name: one
        for name, one in ends.items()
        if is_in_doubt(one) or (is_none_decided and one.verdict == Verdict.UNSURE)
    }
