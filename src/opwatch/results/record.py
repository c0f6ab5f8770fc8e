"""Stores what was measured: one revision alone, or a compared pair."""

from collections.abc import Iterable

from ..model.case import Case
from ..model.comparison import Comparison, Finding
from ..model.gpu import all_joined
from ..model.measurement import Measurement, RunContext
from ..model.verdict import Basis, Side
from .notes import Ratio
from .revision import NO_SAMPLES, RevisionResults, SampleOptions


def record_measurements(
    results: RevisionResults,
    measurements: Iterable[Measurement],
    samples: SampleOptions = NO_SAMPLES,
    replace_values: bool = True,
) -> None:
    """Without `replace_values`, a case that has a measured value is only marked as checked."""
    for measurement in measurements:
        results.record(measurement, samples, replace_values)
    results.save()


def record_comparison(pair: tuple[RevisionResults, RevisionResults], comparison: Comparison) -> None:
    """Store the ratios, the failures, and the values that repeat exactly.

    A comparison takes its times in another way than `asv run`, so none of them is stored as a revision's value.
    """
    base, head = pair
    for finding in comparison.findings:
        if finding.failure:
            side = finding.failed_side
            pair[side].record(Measurement(finding.cases[side], failure=finding.failure))
        elif finding.base_value is not None:
            for side, values in zip(Side, (finding.base_values, finding.head_values), strict=True):
                if _repeats(finding):
                    exact = Measurement(finding.cases[side], value=values[0], context=comparison.contexts[side])
                    pair[side].record(exact, replace_value=False)
                pair[side].mark_checked(finding.cases[side])
            if base is not head and finding.base.version == finding.head.version:
                head.pairings.add(base.commit, _ratio(finding, head.check_of(finding.head)), finding.factor)
    for results, context in zip(pair, comparison.contexts, strict=True):
        seen = all_joined([results.context.gpu_conditions, *(one.gpu_conditions for one in comparison.findings)])
        # The context that a revision already has is that of its values.
        own = context if results.context == RunContext() else results.context
        results.use_context(own.model_copy(update={"gpu_conditions": seen}))
        results.save()


def _ratio(finding: Finding, check: str) -> Ratio:
    case, found = finding.head, finding.estimate
    is_carried = finding.basis == Basis.UNCHANGED and _depends_on_process(case)
    estimate = (found.ratio, found.low, found.high) if found else None
    assert finding.base_value is not None
    return without_noise_digits(
        Ratio(case.name, case.version, check, finding.verdict, is_carried, finding.rounds, estimate, finding.base_value)
    )


def without_noise_digits(ratio: Ratio) -> Ratio:
    """A ratio that is known to 0.1% or better may be that of a count, which must stay exact."""
    if ratio.estimate is None or ratio.estimate[2] / ratio.estimate[1] < 1.001:
        return ratio
    middle, low, high, base_value = (float(f"{one:.6g}") for one in (*ratio.estimate, ratio.base_value))
    is_whole = float(ratio.base_value).is_integer()
    return ratio._replace(estimate=(middle, low, high), base_value=ratio.base_value if is_whole else base_value)


def _repeats(finding: Finding) -> bool:
    """Whether each side has one value, such as a count, that does not depend on how it is run."""
    base, head = set(finding.base_values), set(finding.head_values)
    is_shown = finding.rounds > 1 or base == head or finding.case.metric.is_exact
    return not _depends_on_process(finding.case) and len(base) == len(head) == 1 and is_shown


def _depends_on_process(case: Case) -> bool:
    """A time does, and so does a peak of memory: in a comparison, it can be off by several percent."""
    is_peak = case.benchmark.type == "peakmemory" or (case.operator is not None and case.metric.name == "memory")
    return case.is_timing or case.metric.rounds is not None or is_peak
