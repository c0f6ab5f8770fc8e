"""`opwatch compare`: the paired check of two sides, or of one shard's cases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .builds.sides import Side
from .cases import Selection
from .check import Comparison
from .lab import Lab
from .measure.paired import Plan
from .search.explain import explain_worst
from .shards import Mark, Shard


def compare(
    lab: Lab, sides: Sequence[Side], selection: Selection, factor: float, time_budget: float | None, shard: Shard | None
) -> tuple[Comparison, Mark | None]:
    lab.build(sides)
    plan, mark = Plan(factor, lab.project.settings.deadline(time_budget)), None
    if shard:
        whole = lab.survey(sides, selection, factor)
        cases = [finding.case for finding in whole.findings]
        mark = shard.mark(cases, "compare", [side.commit or side.python for side in sides], factor)
        if not (own := shard.take(cases)):
            return replace(whole, findings=[]), mark
        selection, plan = Selection.of(case.name for case in own), shard.share_of(plan)
    comparison = lab.check(sides, selection, plan)
    explain_worst(comparison, partial(lab.top_lines, sides), plan.deadline)
    return comparison, mark
