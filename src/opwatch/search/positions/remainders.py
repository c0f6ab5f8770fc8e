"""Infers what is left of a change once the known parts of it are taken out."""

import math
from collections.abc import Mapping

from ...model.verdict import Estimate, Outcome, Verdict

Ends = tuple[int, int]


def second_half(total: Outcome, first: Outcome) -> Outcome | None:
    """Infer the outcome of the second half from those of the whole and the first half, if both have ratios."""
    if not (total.ratio and total.interval and first.ratio and first.interval):
        return None
    low, high = total.interval[0] / first.interval[1], total.interval[1] / first.interval[0]
    numbers = {"ratio": total.ratio / first.ratio, "interval": (low, high), "base_value": first.head_value}
    rest = total.model_copy(update=numbers)
    is_change = Estimate(total.ratio / first.ratio, low, high).change(total.factor)
    verdict = Verdict.UNSURE if not is_change else Verdict.SLOWER if rest.size > 0 else Verdict.FASTER
    return rest.model_copy(update={"verdict": verdict})


def parts_left(whole: Ends, suspicion: Outcome, steps: Mapping[Ends, Outcome]) -> dict[Ends, Outcome]:
    """The parts of a range that may hold whatever of a suspected change the case's steps in it do not explain."""
    intervals = [step.interval for step in steps.values() if step.interval]
    if not steps or suspicion.ratio is None or len(intervals) < len(steps):
        return {whole: suspicion}
    rest = suspicion.with_size(suspicion.size - sum(step.size for step in steps.values()))
    # As much as the steps' own sizes may be off by.
    slack = sum(math.log(high / low) / 2 for low, high in intervals)
    if abs(rest.size) <= max(math.log(suspicion.factor), slack):
        return {}
    edges = [whole[0], *(end for ends in sorted(steps) for end in ends), whole[1]]
    return {(old, new): rest for old, new in zip(edges[::2], edges[1::2], strict=True) if old < new}
