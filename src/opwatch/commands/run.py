"""`asv run` and `asv find`: measure one revision of the operator suite. asv chooses the revisions."""

from collections.abc import Sequence
from dataclasses import dataclass

from asv.console import log
from asv.util import human_value
from asv_runner.statistics import get_err

from ..builds.targets import Target
from ..labs.protocol import Lab
from ..model.case import Case
from ..model.measurement import Measurement
from ..model.sampling import Sampling
from ..report.failures import failure_lines
from ..report.numbers import value_text
from ..results.record import record_measurements
from ..results.revision import RevisionResults, SampleOptions


@dataclass(frozen=True)
class RunFlags:
    """asv's options for what is measured, kept and shown."""

    sampling: Sampling
    samples: SampleOptions
    show_stderr: bool
    # With --quick, a value is one cold call, which never replaces a stored one.
    is_quick: bool


def run(
    lab: Lab, target: Target, cases: Sequence[Case], results: RevisionResults, flags: RunFlags, skips_said: set[str]
) -> None:
    """Each case is saved as soon as it finishes, so an interrupted run loses at most the cases in progress."""
    measurements: list[Measurement] = []
    for _, finished in lab.measure({target: cases}, flags.sampling):
        record_measurements(results, finished, flags.samples, replace_values=not flags.is_quick)
        measurements += finished
        for measurement in finished:
            if measurement.failure is None:
                _log_value(results, measurement.case)
                if flags.show_stderr and measurement.output:
                    log.warning(measurement.output)
    for line in failure_lines(measurements, flags.show_stderr, skips_said):
        log.warning(line)


def _log_value(results: RevisionResults, case: Case) -> None:
    benchmark, value = case.benchmark, results.value(case)
    stats = results.asv_results.get_result_stats(benchmark.name, benchmark.asv_entry["params"])[case.index]
    if stats or results.number(case) is None:
        shown = human_value(value, benchmark.unit, err=get_err(value, stats) if stats else None)
    else:
        shown = value_text(value, benchmark.unit)
    log.info(f"{shown:>14}  {case.name}", color="default")
