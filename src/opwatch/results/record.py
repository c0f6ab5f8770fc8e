"""Stores what was measured: one revision alone, or a compared pair."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..model.case import Case
from ..model.comparison import Comparison, Finding
from ..model.gpu import all_joined
from ..model.measurement import Measurement
from ..model.verdict import Basis, Side, Verdict
from .revision import NO_SAMPLES, RevisionResults, SampleOptions


def record_measurements(
    results: RevisionResults,
    measurements: Iterable[Measurement],
    samples: SampleOptions = NO_SAMPLES,
    replace_values: bool = True,
) -> None:
    """Without `replace_values`, a case that has a value is only marked as checked."""
    for measurement in measurements:
        results.record(measurement, samples, replace_values)
    results.save()


def record_comparison(
    pair: tuple[RevisionResults, RevisionResults],
    comparison: Comparison,
    samples: SampleOptions = NO_SAMPLES,
    replace_head: bool = True,
) -> None:
    """Store both sides' points. An undecided finding fills in missing points, and never replaces one."""
    for finding in comparison.findings:
        if finding.failure:
            side = finding.failed_side
            pair[side].record(Measurement(finding.cases[side], failure=finding.failure))
            continue
        may_replace = replace_head and finding.verdict != Verdict.UNSURE and pair[Side.BASE] is not pair[Side.HEAD]
        head_had_value = pair[Side.HEAD].number(finding.head) is not None
        for side, value, replaces in _points(finding, pair):
            point = _at_level(finding, finding.cases[side], value)
            if finding.basis == Basis.UNCHANGED and _is_a_time(finding.case):
                point = replace(point, is_carried_over=side == Side.HEAD or head_had_value)
            pair[side].record(point, samples, may_replace and replaces)
    for results, context in zip(pair, comparison.contexts, strict=True):
        seen = all_joined([results.context.gpu_conditions, *(one.gpu_conditions for one in comparison.findings)])
        results.context = context.model_copy(update={"gpu_conditions": seen}) if seen else context
        results.save()


def _points(finding: Finding, pair: tuple[RevisionResults, RevisionResults]) -> Iterator[tuple[Side, float, bool]]:
    """Each side's value, and whether it is better than a stored one.

    A value that repeats is stored exactly. Others get the measured ratio, at a level that joins the stored series.
    """
    base_value, head_value = finding.base_value, finding.head_value
    if base_value is None or head_value is None:
        return
    is_a_time = _is_a_time(finding.case)
    if not is_a_time and len(set(finding.base_values)) == len(set(finding.head_values)) == 1:
        yield Side.BASE, finding.base_values[0], True
        yield Side.HEAD, finding.head_values[0], True
        return
    if finding.estimate:
        # A brief look is too rough to move a series.
        ratio = 1.0 if finding.basis == Basis.UNCHANGED and is_a_time else finding.estimate.ratio
        stored_base, stored_head = (results.number(case) for results, case in zip(pair, finding.cases, strict=True))
        if stored_base or stored_head or is_a_time:
            base_value = stored_base or (stored_head / ratio if stored_head else base_value)
            head_value = base_value * ratio
    yield Side.BASE, base_value, False
    yield Side.HEAD, head_value, True


def _is_a_time(case: Case) -> bool:
    return case.is_timing or case.metric.rounds is not None


def _at_level(finding: Finding, case: Case, value: float) -> Measurement:
    """A measurement with this value. A timing also gets the spread of the base's rounds."""
    if not case.is_timing or not finding.base_value:
        return Measurement(case, value=value)
    scale = value / finding.base_value
    return Measurement(case, samples=tuple(one * scale for one in finding.base_values), calls_in_sample=1)
