"""The stored results of one revision, on one machine, in one environment."""

import math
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
from .basis import NO_STANDARD, Staleness, Standard
from .notes import NO_NOTES, NOTES_FORMAT, SUFFIX, Note, Notes


@dataclass(frozen=True)
class SampleOptions:
    """asv's --record-samples and --append-samples."""

    record: bool = False
    append: bool = False


NO_SAMPLES = SampleOptions()
# How much a result says about a revision. A timeout or a crash may be the machine's doing, and a failed build the
# network's. The statuses that are not listed have a strength of 1.
_STRENGTHS = {Status.UNBUILT: 0, Status.MEASURED: 2, Status.WRONG: 2}


class RevisionResults:
    """asv's result file and our notes, changed in memory until `save` is called."""

    def __init__(
        self, results: Results, results_dir: Path | None, standard: Standard = NO_STANDARD, subject: str = ""
    ) -> None:
        """Without a folder, nothing is read or saved."""
        self.asv_results = results
        self._results_dir = results_dir
        notes = (results_dir and NOTES_FORMAT.read_or_set_aside(self._notes_path(results_dir))) or NO_NOTES
        self.context = notes.context
        self._notes = dict(notes.cases)
        self._standard = standard
        self._bases = dict(notes.bases)
        self.build_settings = notes.build_settings | standard.build_settings
        self._carried_over = set(notes.carried_over)
        self._subject = subject or notes.subject
        self._replaced_stale = False
        self._profiles: dict[str, list[bytes]] = defaultdict(list)

    def counterpart_in(self, results_dir: Path) -> "RevisionResults":
        """What another folder holds for the same revision, machine and environment."""
        return RevisionResults(load_counterpart(self.asv_results, results_dir), results_dir)

    def value(self, case: Case) -> Any:
        """The stored value for the current version and build of the case, or None."""
        return None if self.staleness(case) == Staleness.BUILD else self._stored_value(case)

    def number(self, case: Case) -> float | None:
        """Like `value`, but only if that is a finite number. A `track_` benchmark may return anything."""
        value = self.value(case)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def status(self, case: Case) -> Status | None:
        """None if the current version of the case was never tried, or its result is stale."""
        return None if self.staleness(case) else self._stored_status(case)

    def staleness(self, case: Case) -> Staleness | None:
        staleness = self._standard.staleness(case.name, self._bases.get(case.name))
        return staleness if staleness and self._stored_status(case) else None

    def has_unknown_check(self, case: Case) -> bool:
        """Whether the case has a check, and its result does not say which one it passed."""
        return bool(case.benchmark.check_version) and case.name not in self._bases

    def record(self, measurement: Measurement, samples: SampleOptions = NO_SAMPLES, replace_value: bool = True) -> None:
        """A weaker result never replaces a stronger one."""
        case, failure, name = measurement.case, measurement.failure, measurement.case.benchmark.name
        self.context = measurement.context or self.context
        # A fault of the machine is not stored, so the next run tries the case again.
        if failure and (failure.is_machine_fault or _STRENGTHS.get(failure.status, 1) < self._strength(case)):
            errcodes = self.asv_results.errcode
            errcodes[name] = 1 if failure.leaves_gap else errcodes.get(name, 0)
            return
        staleness, keeps_value = self.staleness(case), not (failure or replace_value or self.value(case) is None)
        self._replaced_stale |= staleness is not None
        if basis := self._standard.basis(case.name):
            self._bases[case.name] = basis
        if keeps_value:
            return
        self._notes.pop(case.name, None)
        self._mark_carried_over(case.name, measurement.is_carried_over)
        if failure:
            self._notes[case.name] = Note(status=failure.status, reason=failure.reason, version=case.version)
        if measurement.profile:
            self._profiles[name].append(measurement.profile)
        append = samples.append and staleness != Staleness.BUILD
        add_measurement(self.asv_results, measurement, self._profiles[name], samples.record, append)

    def copy_from(self, other: "RevisionResults", overwrite: Collection[str]) -> None:
        """Copy the cases named in `overwrite`, and any others that have no result here."""
        notes, bases = other._notes, other._bases  # noqa: SLF001 - it is of this class
        carried_over, subject = other._carried_over, other._subject  # noqa: SLF001
        for benchmark_name in other.asv_results.get_all_result_keys():
            for name in copy_benchmark(other.asv_results, self.asv_results, benchmark_name, overwrite):
                self._notes.pop(name, None)
                if name in notes:
                    self._notes[name] = notes[name]
                self._mark_carried_over(name, name in carried_over)
                self._bases.pop(name, None)
                if name in bases:
                    self._bases[name] = bases[name]
        # In asv's file, a skip looks like a case that was never tried, so the loop above leaves skips out.
        skips = {name: note for name, note in notes.items() if note.status == Status.SKIPPED}
        renewed = {name for name in skips if name in overwrite and self._is_skip(name)}
        self._notes = skips | self._notes
        theirs = {name: bases[name] for name in skips.keys() & bases.keys()}
        self._bases |= {name: one for name, one in theirs.items() if name in renewed or name not in self._bases}
        self.build_settings = other.build_settings | self.build_settings
        self._subject = self._subject or subject
        if self.context == RunContext():
            self.context = other.context

    def save(self) -> None:
        if self._results_dir is None:
            return
        if self.context.packages:
            set_packages(self.asv_results, self.context.packages)
        builds = {basis.build for basis in self._bases.values()}
        notes = Notes(
            context=self.context,
            cases=self._notes,
            bases=self._bases,
            build_settings={build: one for build, one in self.build_settings.items() if build in builds},
            carried_over=tuple(sorted(self._carried_over)),
            subject=self._subject,
        )
        if self._replaced_stale:
            # Otherwise a kill between the two writes would pass the old value off as current.
            self.asv_results.save(str(self._results_dir))
        # Notes first: a note without its result is ignored, but a skip without its note would be run again.
        NOTES_FORMAT.write(self._notes_path(self._results_dir), notes)
        if not self._replaced_stale:
            self.asv_results.save(str(self._results_dir))
        self._replaced_stale = False

    def _mark_carried_over(self, name: str, is_carried_over: bool) -> None:
        (self._carried_over.add if is_carried_over else self._carried_over.discard)(name)

    def _stored_value(self, case: Case) -> Any:
        value = stored_values(self.asv_results, case.benchmark).get(case.name)
        return None if is_nan(value) else value

    def _stored_status(self, case: Case) -> Status | None:
        if self._stored_value(case) is not None:
            return Status.MEASURED
        note = self._notes.get(case.name)
        is_stored = case.name in stored_values(self.asv_results, case.benchmark)
        return note.status if note and is_stored and note.version == case.version else None

    def _strength(self, case: Case) -> int:
        status = self._stored_status(case)
        if status in (None, Status.UNBUILT):
            return 0
        # Any answer from today's build or check is better than a stale failure, or another build's value.
        return 1 if self.staleness(case) and self.value(case) is None else _STRENGTHS.get(status, 1)

    def _is_skip(self, name: str) -> bool:
        return name in self._notes and self._notes[name].status == Status.SKIPPED

    def _notes_path(self, results_dir: Path) -> Path:
        results = self.asv_results
        name = get_filename(results.params["machine"], results.commit_hash, results.env_name)
        return (results_dir / name).with_suffix(SUFFIX)


def save_one_benchmark(results: Results, name: str, results_dir: Path) -> None:
    """Save a benchmark that asv's own runner has finished, while the others may still have rounds to go."""
    stored = load_counterpart(results, results_dir)
    copy_benchmark(results, stored, name, overwrite=case_names(name, results.get_result_params(name)))
    stored.save(str(results_dir))
