"""The stored results of one revision, on one machine, in one environment."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv.results import Results, get_filename
from asv.util import is_nan

from ..asv_compat.results import (
    Cell,
    add_measurement,
    cells_with_values,
    copy_benchmark,
    load_counterpart,
    set_cell,
    set_packages,
    stored_values,
)
from ..contract.messages import Status
from ..model.case import Case, case_names
from ..model.measurement import Measurement, RunContext, Source
from ..system.console import say
from ..system.files import Damaged
from .migrations.format_1 import read_notes
from .notes import NO_NOTES, NOTES_FORMAT, SUFFIX, KeptValue, Note, Notes
from .pairings import Pairings
from .provenance import NO_STANDARD, Provenance, Staleness, Standard, benchmark_of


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
    """asv's result file and our notes, changed in memory until `save` is called.

    asv's file has room for one value of each case. Any value that has to leave it is kept in the notes.
    """

    def __init__(
        self,
        results: Results,
        results_dir: Path | None,
        standard: Standard = NO_STANDARD,
        subject: str = "",
        cases: Iterable[Case] = (),
    ) -> None:
        """Without a folder, nothing is read or saved. Each of `cases` gets back a value that was kept for it."""
        self.asv_results = results
        self.commit: str = results.commit_hash
        self._results_dir = results_dir
        self._saved = notes = (results_dir and _read_or_set_aside(self._notes_path(results_dir))) or NO_NOTES
        self.context = notes.context
        self.build_settings = notes.build_settings | standard.build_settings
        self.pairings = Pairings(notes.pairings, standard)
        self._standard = standard
        self._subject = subject or notes.subject
        # By case name.
        self._notes, self._provenances = dict(notes.cases), dict(notes.bases)
        self._derived, self._measured_in = dict(notes.derived), dict(notes.measured_in)
        self._contexts, self._bytes_moved = list(notes.contexts), dict(notes.bytes_moved)
        self._kept: dict[str, list[KeptValue]] = defaultdict(list)
        for one in notes.kept:
            self._kept[one.name].append(one)
        self._has_replaced = False
        self._profiles: dict[str, list[bytes]] = defaultdict(list)
        for case in cases if self._kept else ():
            self._bring_back(case)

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
        staleness = self._standard.staleness(case.name, self._provenances.get(case.name))
        return staleness if staleness and self._stored_status(case) else None

    def has_point(self, case: Case) -> bool:
        """Whether its series has a point here: a number, or a ratio to another revision."""
        return self.number(case) is not None or (bool(self.pairings.of(case)) and self.status(case) != Status.WRONG)

    def is_carried(self, case: Case) -> bool:
        """Whether it passed today's check here, and runs the same code as in another revision."""
        return any(one.ratio.is_carried and not one.has_stale_check for one in self.pairings.of(case).values())

    def may_be_derived(self, case: Case) -> bool:
        """Whether an earlier release stored its value, and left no sign that it was measured."""
        return case.name in self._derived

    def has_unknown_check(self, case: Case) -> bool:
        """Whether the case has a check, and its result does not say which one it passed."""
        return bool(case.benchmark.facts.check_version) and case.name not in self._provenances

    def check_of(self, case: Case) -> str:
        return self._standard.check_of(case.name)

    def record(self, measurement: Measurement, samples: SampleOptions = NO_SAMPLES, replace_value: bool = True) -> None:
        """A weaker result never replaces a stronger one."""
        case, failure, name = measurement.case, measurement.failure, measurement.case.benchmark.name
        # A fault of the machine is not stored, so the next run tries the case again.
        if failure and (failure.is_machine_fault or _STRENGTHS.get(failure.status, 1) < self._strength(case)):
            errcodes = self.asv_results.errcode
            errcodes[name] = 1 if failure.leaves_gap else errcodes.get(name, 0)
            return
        if not (failure or replace_value or self.value(case) is None):
            self.mark_checked(case)
            return
        self.use_context(measurement.context or self.context)
        staleness, is_derived = self.staleness(case), self.may_be_derived(case)
        self._has_replaced |= staleness is not None or is_derived
        append = samples.append and staleness != Staleness.BUILD and not is_derived
        with self._keeping_values(name, but=case if append and not failure else None):
            self._forget(case.name)
            if provenance := self._standard.provenance(case.name):
                self._provenances[case.name] = provenance
            if failure:
                self._notes[case.name] = Note(status=failure.status, reason=failure.reason, version=case.version)
            if measurement.bytes_moved:
                self._bytes_moved[case.name] = measurement.bytes_moved
            if measurement.profile:
                self._profiles[name].append(measurement.profile)
            add_measurement(self.asv_results, measurement, self._profiles[name], samples.record, append)

    def mark_checked(self, case: Case) -> None:
        """The case has just passed its check, so a value that it has is current."""
        if self.value(case) is not None and (provenance := self._standard.provenance(case.name)):
            self._provenances[case.name] = provenance

    def use_context(self, context: RunContext) -> None:
        """For what is recorded from now on. The values that are here keep their own."""
        if context.software != self.context.software:
            for benchmark_name in self.asv_results.get_all_result_keys():
                for name in cells_with_values(self.asv_results, benchmark_name).keys() - self._measured_in.keys():
                    self._measured_in[name] = self._position_of(self.context)
        self.context = context

    def copy_from(
        self, other: "RevisionResults", overwrite: Collection[str], benchmark_names: Iterable[str] | None = None
    ) -> None:
        """Copy the cases named in `overwrite`, and any others that have no result here."""
        notes, provenances, contexts = other._notes, other._provenances, other._contexts  # noqa: SLF001 - it is of this class
        if self.context == RunContext():
            self.use_context(other.context)
        for benchmark_name in benchmark_names or other.asv_results.get_all_result_keys():
            theirs = other._values_of(benchmark_name)  # noqa: SLF001
            with self._keeping_values(benchmark_name):
                for name in copy_benchmark(other.asv_results, self.asv_results, benchmark_name, overwrite):
                    self._forget(name)
                    self._notes |= {name: notes[name]} if name in notes else {}
                    self._provenances |= {name: provenances[name]} if name in provenances else {}
                    if name in theirs:
                        self._describe(theirs[name], contexts[theirs[name].context])
            self._keep(self._adopted(theirs.values(), contexts))
        self._keep(self._adopted((one for own in other._kept.values() for one in own), contexts))  # noqa: SLF001
        self.pairings.copy_from(other.pairings, overwrite)
        # In asv's file, a skip looks like a case that was never tried, so the loop above leaves skips out.
        skips = {name: note for name, note in notes.items() if note.status == Status.SKIPPED}
        renewed = {name for name in skips if name in overwrite and self._is_skip(name)}
        self._notes = skips | self._notes
        of_skips = {name: provenances[name] for name in skips.keys() & provenances.keys()}
        self._provenances |= {
            name: one for name, one in of_skips.items() if name in renewed or name not in self._provenances
        }
        self._bytes_moved = other._bytes_moved | self._bytes_moved  # noqa: SLF001
        self.build_settings = other.build_settings | self.build_settings
        self._subject = self._subject or other._subject  # noqa: SLF001

    def save(self) -> None:
        if self._results_dir is None:
            return
        if self.context.packages:
            set_packages(self.asv_results, self.context.packages)
        path, notes = self._notes_path(self._results_dir), self._as_notes()
        if self._has_replaced:
            # A kill between the writes must neither lose the old value, nor pass it off as the new one.
            kept = {"kept": notes.kept, "contexts": tuple(self._contexts)}
            NOTES_FORMAT.write(path, self._saved.model_copy(update=kept))
            self.asv_results.save(str(self._results_dir))
        # Notes first: a note without its result is ignored, but a skip without its note would be run again.
        if notes != NO_NOTES or path.exists():
            NOTES_FORMAT.write(path, notes)
        if not self._has_replaced:
            self.asv_results.save(str(self._results_dir))
        self._saved, self._has_replaced = notes, False

    def _as_notes(self) -> Notes:
        kept = tuple(one for own in self._kept.values() for one in own)
        builds = {one.build for one in [*self._provenances.values(), *(value.basis for value in kept)] if one}
        is_used = bool(kept or self._measured_in)
        return Notes(
            context=self.context,
            cases=self._notes,
            bases=self._provenances,
            build_settings={build: one for build, one in self.build_settings.items() if build in builds},
            subject=self._subject,
            contexts=tuple(self._contexts) if is_used else (),
            measured_in=self._measured_in,
            derived=self._derived,
            pairings=self.pairings.as_stored(),
            kept=kept,
            bytes_moved=self._bytes_moved,
        )

    @contextmanager
    def _keeping_values(self, benchmark_name: str, but: Case | None = None) -> Iterator[None]:
        """Keep each value of the benchmark that the block takes out of asv's file. `but` only gains samples."""
        before = self._values_of(benchmark_name)
        yield
        if but and but.name in before and before[but.name].version == but.version:
            del before[but.name]
        self._keep(before.values())

    def _keep(self, values: Iterable[KeptValue]) -> None:
        """Keep those that neither asv's file nor the notes hold yet."""
        in_file: dict[str, dict[str, Cell]] = {}
        for one in values:
            benchmark_name, own = benchmark_of(one.name), self._kept[one.name]
            if benchmark_name not in in_file:
                in_file[benchmark_name] = cells_with_values(self.asv_results, benchmark_name)
            cell, note = in_file[benchmark_name].get(one.name), self._notes.get(one.name)
            is_same_series = (
                one.version in (None, self.asv_results.benchmark_version.get(benchmark_name))
                and self._build_of(one.basis) == self._build_of(self._provenances.get(one.name))
                and (cell is not None or (note is not None and note.status == Status.WRONG))
            )
            series = one.version, self._build_of(one.basis)
            rivals = [other for other in own if (other.version, self._build_of(other.basis)) == series]
            held = [*map(_cell_of, rivals), *[cell] * is_same_series]
            if _cell_of(one) not in held:
                is_replaced = one.is_replaced or is_same_series or not all(other.is_replaced for other in rivals)
                own.append(one.model_copy(update={"is_replaced": is_replaced}))
                self._has_replaced = True

    def _bring_back(self, case: Case) -> None:
        """After an edit is undone, the series that it ended goes on."""
        for one in self._kept.get(case.name, ()):
            is_of_this_build = self._standard.staleness(case.name, one.basis) != Staleness.BUILD
            if one.version == case.version and is_of_this_build and not one.is_replaced and self._strength(case) < 2:
                with self._keeping_values(case.benchmark.name):
                    self._kept[case.name].remove(one)
                    self._forget(case.name)
                    set_cell(self.asv_results, case, _cell_of(one))
                    self._describe(one, self._contexts[one.context])
                self._has_replaced = True
                return

    def _values_of(self, benchmark_name: str) -> dict[str, KeptValue]:
        """Those in asv's file, by case name."""
        cells, latest = cells_with_values(self.asv_results, benchmark_name), self._position_of(self.context)
        return {
            name: KeptValue(
                name=name,
                version=self.asv_results.benchmark_version.get(benchmark_name),
                basis=self._provenances.get(name),
                source=self._derived.get(name, Source.MEASURED),
                context=self._measured_in.get(name, latest),
                **cell._asdict(),
            )
            for name, cell in cells.items()
        }

    def _adopted(self, values: Iterable[KeptValue], contexts: list[RunContext]) -> list[KeptValue]:
        """Another file's values, with the positions that their contexts have here."""
        return [one.model_copy(update={"context": self._position_of(contexts[one.context])}) for one in values]

    def _describe(self, value: KeptValue, context: RunContext) -> None:
        """For a value that was put into asv's file."""
        if value.basis:
            self._provenances[value.name] = value.basis
        if value.source != Source.MEASURED:
            self._derived[value.name] = value.source
        if context.software != self.context.software:
            self._measured_in[value.name] = self._position_of(context)

    def _build_of(self, provenance: Provenance | None) -> str | None:
        return self._standard.build_of(provenance) or None

    def _forget(self, name: str) -> None:
        for by_name in (self._notes, self._provenances, self._derived, self._measured_in, self._bytes_moved):
            by_name.pop(name, None)

    def _position_of(self, context: RunContext) -> int:
        if context.software not in self._contexts:
            self._contexts.append(context.software)
        return self._contexts.index(context.software)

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


def _read_or_set_aside(path: Path) -> Notes | None:
    try:
        return read_notes(path)
    except Damaged as damage:
        say(damage.set_aside())
        return None


def _cell_of(kept: KeptValue) -> Cell:
    return Cell(kept.value, kept.stats, kept.samples)


def save_one_benchmark(results: Results, name: str, results_dir: Path) -> None:
    """Save a benchmark that asv's own runner has finished, while the others may still have rounds to go."""
    finished = RevisionResults(results, None)
    stored = finished.counterpart_in(results_dir)
    stored.copy_from(finished, case_names(name, results.get_result_params(name)), [name])
    stored.save()
