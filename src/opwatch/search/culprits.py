"""Names the functions behind the largest changes, so that a report says where to look."""

from dataclasses import replace

from ..labs.protocol import Lab, Sides
from ..model.case import Case
from ..model.comparison import Comparison
from ..model.explanation import FunctionTime
from ..model.verdict import Verdict
from ..system.errors import OpwatchError

_FUNCTIONS_NAMED = 3
_FINDINGS_PROFILED = 3
# A function is left out if it accounts for less than this share of what the first one does, or of the whole call.
_LEAST_SHARE, _LEAST_SHARE_OF_CALL = 1 / 20, 1 / 500


def leading_functions(lab: Lab, sides: Sides, case: Case, faster: bool) -> tuple[FunctionTime, ...]:
    try:
        explanation = lab.explain(sides, case)
    except OpwatchError:
        return ()  # The verdict stands without a profile.
    functions = explanation.leading(_FUNCTIONS_NAMED, faster)
    whole = sum(one.base_seconds for one in explanation.functions)
    least = max([_LEAST_SHARE_OF_CALL * whole, *(_LEAST_SHARE * abs(one.added_seconds) for one in functions)])
    return tuple(one for one in functions if abs(one.added_seconds) > least)


def with_profiles(lab: Lab, sides: Sides, comparison: Comparison, deadline: float) -> Comparison:
    """Profile the largest slowdowns, for as long as the time budget allows."""
    slower = [one for one in comparison.findings if one.verdict == Verdict.SLOWER and one.case.is_timing]
    profiles = {
        finding.case: leading_functions(lab, sides, finding.case, faster=False)
        for finding in sorted(slower, key=lambda one: -one.outcome().size)[:_FINDINGS_PROFILED]
        if lab.now() < deadline
    }
    return comparison.with_findings(replace(one, profile=profiles.get(one.case, ())) for one in comparison.findings)
