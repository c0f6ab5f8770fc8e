"""The stored results of one revision, on one machine, in one environment."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv.results import Results, get_filename
from asv.util import is_nan

from ..asv_compat.results import add_measurement, copy_benchmark, load_counterpart, set_packages, stored_values
from ..model.case import Case, case_names
from ..model.measurement import Measurement, RunContext, Status
from .notes import NO_NOTES, NOTES_FORMAT, SUFFIX, Note, Notes


@dataclass(frozen=True)
class SampleOptions:
    """asv's --record-samples and --append-samples."""

    record: bool = False
    append: bool = False


NO_SAMPLES = SampleOptions()


class RevisionResults:
    """asv's result file and our notes, changed in memory until `save` is called."""

    def __init__(self, results: Results, results_dir: Path | None) -> None:
        """Without a folder, nothing is read or saved."""
        self.asv_results = results
        self._results_dir = results_dir
        notes = (results_dir and NOTES_FORMAT.read_or_set_aside(self._notes_path(results_dir))) or NO_NOTES
        self.context = notes.context
        self._notes = dict(notes.cases)
        self._profiles: dict[str, list[bytes]] = defaultdict(list)

    def counterpart_in(self, results_dir: Path) -> "RevisionResults":
        """What another folder holds for the same revision, machine and environment."""
        return RevisionResults(load_counterpart(self.asv_results, results_dir), results_dir)

    def value(self, case: Case) -> Any:
        """The stored value for the current version of the case, or None."""
        value = stored_values(self.asv_results, case.benchmark).get(case.name)
        return None if is_nan(value) else value

    def status(self, case: Case) -> Status | None:
        """None if the current version of the case was never tried."""
        if self.value(case) is not None:
            return Status.MEASURED
        note = self._notes.get(case.name)
        is_stored = case.name in stored_values(self.asv_results, case.benchmark)
        return note.status if note and is_stored and note.version == case.version else None

    def record(self, measurement: Measurement, samples: SampleOptions = NO_SAMPLES) -> None:
        case, failure, name = measurement.case, measurement.failure, measurement.case.benchmark.name
        self.context = measurement.context or self.context
        if failure and failure.status in (Status.SKIPPED, Status.UNBUILT) and self.value(case) is not None:
            # A missing GPU or a failed download is no reason to drop a value that was measured before.
            errcodes = self.asv_results.errcode
            errcodes[name] = errcodes.get(name, 0) if failure.is_skip else 1
            return
        self._notes.pop(case.name, None)
        if failure:
            self._notes[case.name] = Note(status=failure.status, reason=failure.reason, version=case.version)
        if measurement.profile:
            self._profiles[name].append(measurement.profile)
        add_measurement(self.asv_results, measurement, self._profiles[name], samples.record, samples.append)

    def copy_from(self, other: "RevisionResults", overwrite: Collection[str]) -> None:
        """Copy the cases named in `overwrite`, and any others that have no result here."""
        for benchmark_name in other.asv_results.get_all_result_keys():
            for name in copy_benchmark(other.asv_results, self.asv_results, benchmark_name, overwrite):
                self._notes.pop(name, None)
                if name in other._notes:
                    self._notes[name] = other._notes[name]
        # In asv's file, a skip looks like a case that was never tried, so the loop above leaves skips out.
        skips = {name: note for name, note in other._notes.items() if note.status == Status.SKIPPED}
        self._notes = skips | self._notes
        if self.context == RunContext():
            self.context = other.context

    def save(self) -> None:
        if self._results_dir is None:
            return
        if self.context.packages:
            set_packages(self.asv_results, self.context.packages)
        # Notes first: a note without its result is ignored, but a skip without its note would be run again.
        NOTES_FORMAT.write(self._notes_path(self._results_dir), Notes(context=self.context, cases=self._notes))
        self.asv_results.save(str(self._results_dir))

    def _notes_path(self, results_dir: Path) -> Path:
        results = self.asv_results
        name = get_filename(results.params["machine"], results.commit_hash, results.env_name)
        return (results_dir / name).with_suffix(SUFFIX)


def save_one_benchmark(results: Results, name: str, results_dir: Path) -> None:
    """Save a benchmark that asv's own runner has finished, while the others may still have rounds to go."""
    stored = load_counterpart(results, results_dir)
    copy_benchmark(results, stored, name, overwrite=case_names(name, results.get_result_params(name)))
    stored.save(str(results_dir))
