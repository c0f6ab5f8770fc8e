"""Stores what was measured: one revision alone, or a compared pair."""

from collections.abc import Iterable

from ..model.case import Case
from ..model.comparison import Comparison, Finding
from ..model.measurement import Measurement
from .revision import NO_SAMPLES, RevisionResults, SampleOptions


def record_measurements(
    results: RevisionResults, measurements: Iterable[Measurement], samples: SampleOptions = NO_SAMPLES
) -> None:
    for measurement in measurements:
        results.record(measurement, samples)
    results.save()


def record_comparison(
    pair: tuple[RevisionResults, RevisionResults],
    comparison: Comparison,
    samples: SampleOptions = NO_SAMPLES,
    replace_head: bool = True,
) -> None:
    """Store two points whose ratio is the measured one, at a level that joins the stored series.

    If a side already has a value, that sets the level. Otherwise the base's own timings do.
    """
    base, head = pair
    for finding in comparison.findings:
        if finding.failure:
            side = finding.failed_side
            pair[side].record(Measurement(finding.cases[side], failure=finding.failure))
        if finding.estimate is None or finding.base_value is None:
            continue
        ratio = 1.0 if base is head else finding.estimate.ratio
        stored_base, stored_head = base.value(finding.base), head.value(finding.head)
        level = stored_base or (stored_head / ratio if stored_head else finding.base_value)
        if not stored_base:
            base.record(_at_level(finding, finding.base, level), samples)
        if base is not head and (replace_head or not stored_head):
            head.record(_at_level(finding, finding.head, level * ratio), samples)
    for results, context in zip(pair, comparison.contexts, strict=True):
        results.context = context
        results.save()


def _at_level(finding: Finding, case: Case, value: float) -> Measurement:
    """A measurement with this value. A timing also gets the spread of the base's rounds."""
    if not case.is_timing or not finding.base_value:
        return Measurement(case, value=value)
    scale = value / finding.base_value
    return Measurement(case, samples=tuple(one * scale for one in finding.base_values), calls_in_sample=1)
