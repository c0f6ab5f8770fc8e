"""Builds one revision, measures its cases and stores each as it finishes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from .builds.build import Build
from .cases import Case
from .errors import BuildError
from .measure import solo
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


def record_revision(
    sheet: Sheet, build: Callable[[], Build], cases: Sequence[Case], options: RunOptions, recording: Recording
) -> Iterator[solo.Measurement]:
    try:
        built = build()
    except BuildError as error:
        unbuilt = [solo.Measurement(case, ended=CaseEnded(UNBUILT, str(error))) for case in cases]
        for measurement in unbuilt:
            sheet.record(measurement)
        sheet.save()
        yield from unbuilt
        return
    with Runner(built, options) as runner:
        sheet.describe_run(runner.query("packages")["packages"])
        rounds = options.attributes.get("rounds")
        for measurement in solo.measure(runner, cases, rounds, recording.only_rounds, recording.profile):
            sheet.record(measurement, recording.record_samples, recording.append_samples)
            sheet.save()
            yield measurement
