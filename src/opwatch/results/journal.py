"""The comparisons that a search has made. Given the same answers a search asks the same questions, so it can resume."""

from collections.abc import Collection, Iterable
from pathlib import Path

from ..model.base import Record
from ..model.question import Purpose, Question
from ..model.verdict import Outcome
from ..system.files import FileFormat
from ..system.saving_pace import SavingPace
from .provenance import NO_STANDARD, Provenance, Standard


class _StoredOutcome(Outcome):
    rests_on: Provenance | None = None


class _Comparisons(Record):
    # By question, and then by case name.
    comparisons: dict[str, dict[str, _StoredOutcome]]


# A journal that takes longer than this to write is written only so often that it takes this share of the time.
_QUICK_SAVE_SECONDS, _SAVING_SHARE = 0.05, 0.02
JOURNAL_FORMAT = FileFormat(_Comparisons, version=1)


class Journal:
    def __init__(self, path: Path | None = None, standard: Standard = NO_STANDARD) -> None:
        """Without a path, it lasts for this run only."""
        self._path = path
        self._standard = standard
        stored = path and JOURNAL_FORMAT.read_or_set_aside(path)
        self._answers = dict(stored.comparisons) if stored else {}
        self._has_unsaved, self._pace = False, SavingPace(_SAVING_SHARE, _QUICK_SAVE_SECONDS)

    def answers(self, question: Question) -> dict[str, Outcome]:
        """Leaves out those that are stale."""
        stored = self._answers.get(question.key, {}).items()
        return {name: one for name, one in stored if not self._standard.staleness(name, one.rests_on)}

    def probed_from(self) -> set[str]:
        """The commits that were the older side of a probe."""
        keys = (key.split() for key, answers in self._answers.items() if answers)
        return {old for purpose, old, *_ in keys if purpose == Purpose.PROBE}

    def stale_count(self, names: Collection[str]) -> int:
        stored = (one for answers in self._answers.values() for one in answers.values() if one.name in names)
        return sum(self._standard.staleness(one.name, one.rests_on) is not None for one in stored)

    def add(self, question: Question, outcomes: Iterable[Outcome]) -> None:
        own = self._answers.setdefault(question.key, {})
        for one in outcomes:
            own[one.name] = _StoredOutcome.model_validate(
                {**dict(one), "rests_on": self._standard.provenance(one.name)}
            )
        self._has_unsaved = True
        if self._pace.is_due():
            self._save()

    def flush(self) -> None:
        if self._has_unsaved:
            self._save()

    def forget(self, names: Collection[str]) -> None:
        for key, outcomes in self._answers.items():
            self._answers[key] = {name: outcome for name, outcome in outcomes.items() if name not in names}

    def copy_from(self, other: "Journal", overwrite: Collection[str]) -> None:
        """Copy the answers for the cases named in `overwrite`, and any others that are not known here."""
        for key, outcomes in other._answers.items():  # noqa: SLF001 - it is of this class
            ours = self._answers.setdefault(key, {})
            ours |= {name: outcome for name, outcome in outcomes.items() if name in overwrite or name not in ours}
        self._save()

    def _save(self) -> None:
        if self._path:
            with self._pace.saving():
                JOURNAL_FORMAT.write(self._path, _Comparisons(comparisons=self._answers))
        self._has_unsaved = False
