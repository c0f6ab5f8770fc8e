"""Names the functions behind the largest changes, so that a report says where to look."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab, Sides
from ..model.case import Case
from ..model.comparison import Comparison
from ..model.explanation import FunctionTime
from ..model.flame_graph import FlameGraph, flame_graph
from ..model.steps import Step
from ..model.verdict import Outcome, Verdict
from ..system.console import say
from ..system.errors import OpwatchError

STEPS_PROFILED = 5
_FUNCTIONS_NAMED = 3
_FINDINGS_PROFILED = 3
# A function is left out if it accounts for less than this share of what the first one does, or of the whole call.
_LEAST_SHARE, _LEAST_SHARE_OF_CALL = 1 / 20, 1 / 500
_REPLACED_SHARE = 1 / 3


class _Culprits(NamedTuple):
    """The fields that a profile fills in, on a `Finding` and on an `Outcome`."""

    profile: tuple[FunctionTime, ...] = ()
    flame_graph: FlameGraph = ()


def _culprits(lab: Lab, sides: Sides, case: Case, outcome: Outcome) -> _Culprits:
    """The outcome must have been measured between these very sides."""
    try:
        explanation = lab.explain(sides, case).scaled_to(outcome.base_value, outcome.ratio)
    except OpwatchError as error:
        say(str(error))
        return _Culprits()  # The verdict stands without a profile.
    for gap in explanation.gaps:
        say(gap)
    functions = explanation.leading(_FUNCTIONS_NAMED, faster=outcome.size < 0)
    whole = sum(one.base_seconds for one in explanation.functions)
    least = max([_LEAST_SHARE_OF_CALL * whole, *(_LEAST_SHARE * abs(one.added_seconds) for one in functions)])
    named = [one for one in functions if abs(one.added_seconds) > least]
    # Without a function that the first has replaced, the lines would add up to more than the change.
    opposite = explanation.leading(1, faster=outcome.size >= 0) if named else ()
    named += (one for one in opposite if abs(one.added_seconds) > _REPLACED_SHARE * abs(named[0].added_seconds))
    return _Culprits(tuple(named), flame_graph(explanation.stacks))


def with_profiles(lab: Lab, sides: Sides, comparison: Comparison, deadline: float) -> Comparison:
    """Profile the largest slowdowns, for as long as the time budget allows."""
    slower = [one for one in comparison.findings if one.verdict == Verdict.SLOWER and one.case.is_timing]
    found = {
        finding.case: _culprits(lab, sides, finding.case, finding.outcome())
        for finding in sorted(slower, key=lambda one: -one.outcome().size)[:_FINDINGS_PROFILED]
        if lab.now() < deadline
    }
    return comparison.with_findings(
        replace(one, **found.get(one.case, _Culprits())._asdict()) for one in comparison.findings
    )


def with_profile(lab: Lab, step: Step, cases: Mapping[str, Case]) -> Step:
    """Profile the step's largest change in time. `cases` are by name."""
    largest = next((one for one in step.cases if one.ratio and cases[one.name].is_timing), None)
    if largest is None:
        return step
    base, head = (RevisionTarget.at(lab.history, lab.history.resolve(name)) for name in step.ends)
    say(f"profile {base.label} to {head.label}")
    found = _culprits(lab, (base, head), cases[largest.name], largest)
    return step.with_cases(one.model_copy(update=found._asdict()) if one is largest else one for one in step.cases)
