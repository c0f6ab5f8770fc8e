"""Turns measurements into stored results: of one revision alone, or of a compared pair."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from .builds.build import Build
from .cases import Case
from .check import Comparison
from .errors import BuildError
from .machine import run_context
from .measure import solo
from .measure.pair import BASE
from .measure.process import CaseEnded
from .measure.runner import Runner, RunOptions
from .store import UNBUILT, Sheet


@dataclass(frozen=True)
class Recording:
    """asv's options for what is measured and kept."""

    only_rounds: Collection[int] | None = None
    profile: bool = False
    record_samples: bool = False
    append_samples: bool = False


_DEFAULTS = Recording()


def measure_revision(
    build: Callable[[], Build], cases: Sequence[Case], options: RunOptions, recording: Recording
) -> Iterator[list[solo.Measurement]]:
    """Yields each case as it finishes, or all at once if there is no build."""
    try:
        built = build()
    except BuildError as error:
        yield [solo.Measurement(case, ended=CaseEnded(UNBUILT, str(error))) for case in cases]
        return
    with Runner(built, options) as runner:
        context = run_context(runner.packages())
        rounds = options.attributes.get("rounds")
        for measurement in solo.measure(runner, cases, rounds, recording.only_rounds, recording.profile):
            yield [replace(measurement, context=context)]


def record_measurements(sheet: Sheet, finished: Sequence[solo.Measurement], recording: Recording = _DEFAULTS) -> None:
    for measurement in finished:
        if measurement.context:
            sheet.describe_run(measurement.context)
        sheet.record(measurement, recording.record_samples, recording.append_samples)
    sheet.save()


def record_comparison(
    base: Sheet, head: Sheet, comparison: Comparison, recording: Recording = _DEFAULTS, replace_head: bool = True
) -> None:
    """Store the pair so that its ratio is the measured one and its level joins the stored history.

    A side that has a result already sets the level. Otherwise the base's own timings do, taken alone.
    """
    for finding in comparison.findings:
        if finding.trouble:
            sheet, case = (base, finding.base) if finding.trouble.side == BASE else (head, finding.head)
            sheet.record(solo.Measurement(case, ended=finding.trouble.ended))
        if finding.estimate is None or finding.level is None:
            continue
        ratio = 1.0 if base is head else finding.estimate.ratio
        stored_base, stored_head = base.value(finding.base), head.value(finding.head)
        level = stored_base or (stored_head / ratio if stored_head else finding.level)
        # Only the base is left alone if it has a result: the head's must show the ratio.
        to_write = [] if stored_base else [(base, finding.base, level)]
        to_write += [] if base is head or (stored_head and not replace_head) else [(head, finding.head, level * ratio)]
        for sheet, case, value in to_write:
            measurement = solo.Measurement(case, value=value)
            if case.benchmark["type"] == "time":
                measurement.samples = [pair.level * value / finding.level for pair in finding.pairs]
                measurement.number = 1
            sheet.record(measurement, recording.record_samples, recording.append_samples)
    for sheet, context in zip((base, head), comparison.contexts, strict=True):
        sheet.describe_run(context)
        sheet.save()
