"""Revisions, and the steps between them: the places in a history where cases changed."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from ..contract.text_enum import TextEnum
from ..system.exits import ExitCode
from .base import Record
from .shards import ShardMark
from .undoing import undone_by
from .verdict import Outcome, Verdict


class Revision(Record):
    """A commit or a release, as reports show it."""

    id: str
    # What to type to get it: a commit's hash, or a release's version.
    name: str
    # A short form of the name.
    label: str
    # Milliseconds since 1970, as in asv.
    date: int
    subject: str
    # In a list of revisions: whether the one before is this one's parent.
    follows: bool = False
    # Whether no branch or tag holds it any more, as after a rebase, or a shallow clone lacks it.
    is_gone: bool = False


class StepKind(TextEnum):
    # One commit, confirmed against its parent.
    COMMIT = "commit"
    # A range that could not be narrowed further, or one commit and whatever else changed with it.
    RANGE = "range"
    # A range whose ends differ, although none of its commits changes the case by the factor.
    CREEP = "creep"


class StepOutcome(Outcome):
    # The name of the revision that undid this change, if any.
    undone_by: str | None = None


class SourceRange(Record):
    """The commits that the two wheels at the ends of a step were built from, or else their releases' tags."""

    repository: str
    after: str
    commit: str
    # Whether these are still the nightly branch's copies, because the repository could not be asked for the originals.
    on_nightly_branch: bool = False
    # How far apart two nightlies are.
    days: int | None = None
    # It goes on from source. None if both wheels come from one commit.
    command: str | None = None


class Step(Record):
    """The cases changed after the revision `after`, and no later than `commit`. Both are revision names."""

    kind: StepKind
    after: str
    commit: str
    subject: str
    cases: tuple[StepOutcome, ...] = Field(min_length=1)
    # In a search whose ends lie on different branches: the end that this step leads to.
    side: Literal["base", "head"] | None = Field(default=None, exclude_if=lambda side: side is None)
    source: SourceRange | None = Field(default=None, exclude_if=lambda source: source is None)
    # In a search of releases or environments: the package whose releases `after` and `commit` are.
    package: str | None = Field(default=None, exclude_if=lambda package: package is None)
    # The releases inside it that can't be installed, or are yanked. The change may have come with one of them.
    passed_over: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    # The other packages that the change takes.
    together_with: tuple[str, ...] = Field(default=(), exclude_if=lambda others: not others)
    # Whether a range is just one revision, together with whatever else changed with it.
    is_one_revision: bool = Field(default=False, exclude_if=lambda is_one: not is_one)

    @classmethod
    def of(cls, kind: StepKind, after: str, commit: str, subject: str, outcomes: Iterable[Outcome]) -> "Step":
        """A step with its largest change first. It blames no commit if something else changed with it."""
        ordered = sorted(outcomes, key=lambda outcome: -abs(outcome.size))
        cases = tuple(StepOutcome(**dict(outcome)) for outcome in ordered)
        if kind == StepKind.COMMIT and any(one.also_changed for one in cases):
            return cls(
                kind=StepKind.RANGE, after=after, commit=commit, subject=subject, cases=cases, is_one_revision=True
            )
        return cls(kind=kind, after=after, commit=commit, subject=subject, cases=cases)

    @property
    def ends(self) -> tuple[str, str]:
        return self.after, self.commit

    def with_cases(self, outcomes: Iterable[Outcome]) -> "Step":
        step = Step.of(self.kind, self.after, self.commit, self.subject, outcomes)
        is_one = self.is_one_revision or step.is_one_revision
        return self.model_copy(update={"kind": step.kind, "cases": step.cases, "is_one_revision": is_one})


class Doubt(Record):
    """A case that may have changed between two revisions, where the search could not decide."""

    after: str
    commit: str
    case: Outcome


class Fork(Record):
    """The two ends of a search, when the base is not among the head's first parents. All are revision names."""

    base: str
    head: str
    # None if they have no commit in common.
    merge_base: str | None


class WhyNotMeasured(TextEnum):
    """Listed from the least that is known of a revision to the most."""

    NO_BUILD = "no_build"
    # A case fails there, and no step reports that.
    FAILS = "fails"
    NOT_LOOKED_AT = "not_looked_at"
    # Only some of the cases were looked at.
    SOME_CASES = "some_cases"
    # By the diffs, each case runs the same code as at a revision where it was measured.
    SAME_CODE = "same_code"

    @classmethod
    def worst(cls, reasons: Iterable["WhyNotMeasured"]) -> "WhyNotMeasured":
        return min(reasons, key=list(cls).index)


class NotMeasured(Record):
    """A revision at which a search has not measured every case. A change may have come and gone there."""

    commit: str
    # Its place in the range, where the oldest is 0.
    position: int
    reason: WhyNotMeasured


_ADDED_UP = ("steps", "builds", "unsure", "undecided", "omissions", "not_measured", "ends", "rest")


class SearchReport(Record):
    """What `bisect --json` and `hunt --json` write."""

    steps: tuple[Step, ...]
    builds: int
    # False if the time budget ended the search.
    finished: bool
    # How many cases were unsure when the ends of the range were compared.
    unsure: int = 0
    undecided: tuple[Doubt, ...] = ()
    # What else could not be searched, each in a sentence.
    omissions: tuple[str, ...] = ()
    # The reason for each case that never ran on both sides of a comparison, by its name.
    never_ran: dict[str, str] = Field(default_factory=dict)
    # How many revisions the range holds. Reports of earlier releases have neither this nor `not_measured`.
    revisions: int | None = None
    not_measured: tuple[NotMeasured, ...] = ()
    interrupted: bool = False
    fork: Fork | None = None
    shard: ShardMark | None = Field(default=None, exclude_if=lambda shard: shard is None)
    # For `bisect`: how each case compares from end to end.
    ends: tuple[Outcome, ...] = Field(default=(), exclude_if=lambda ends: not ends)
    # Between environments: how the new one compares with the old one that has been given the culprits.
    rest: tuple[Outcome, ...] = Field(default=(), exclude_if=lambda rest: not rest)
    # The whole wait, from the start of the command.
    seconds: float | None = Field(default=None, exclude_if=lambda seconds: seconds is None)

    def followed_by(self, later: "SearchReport") -> "SearchReport":
        """The report of a search in two parts."""
        joined = {name: getattr(self, name) + getattr(later, name) for name in _ADDED_UP}
        joined["steps"] = largest_first(joined["steps"])
        flags = {"finished": self.finished and later.finished, "interrupted": self.interrupted or later.interrupted}
        return later.model_copy(update=joined | flags | {"never_ran": self.never_ran | later.never_ran})

    @classmethod
    def joined(cls, reports: Sequence["SearchReport"]) -> "SearchReport":
        """The report that one run would have written for the cases of all shards."""
        steps: dict[object, Step] = {}
        for step in (step for report in reports for step in report.steps):
            earlier = steps.get((step.kind, step.ends))
            steps[step.kind, step.ends] = step.with_cases([*earlier.cases, *step.cases]) if earlier else step
        gaps: dict[tuple[int, str], list[WhyNotMeasured]] = {}
        for gap in (gap for report in reports for gap in report.not_measured):
            gaps.setdefault((gap.position, gap.commit), []).append(gap.reason)
        return cls(
            steps=largest_first(steps.values()),
            builds=sum(report.builds for report in reports),
            finished=all(report.finished for report in reports),
            unsure=sum(report.unsure for report in reports),
            undecided=tuple(doubt for report in reports for doubt in report.undecided),
            omissions=tuple(dict.fromkeys(omission for report in reports for omission in report.omissions)),
            never_ran={name: reason for report in reports for name, reason in report.never_ran.items()},
            revisions=reports[0].revisions if all(report.revisions for report in reports) else None,
            not_measured=tuple(
                NotMeasured(commit=commit, position=position, reason=WhyNotMeasured.worst(reasons))
                for (position, commit), reasons in sorted(gaps.items())
            ),
            interrupted=any(report.interrupted for report in reports),
            fork=reports[0].fork,
        )

    @property
    def is_complete(self) -> bool:
        return self.finished and not self.undecided and not self.omissions

    def exit_code(self, allow_incomplete: bool = False) -> ExitCode:
        """A search that names a regression has done its job. One that names none must have looked everywhere."""
        has_regression = any(case.size > 0 for step in self.steps if step.side != "base" for case in step.cases)
        return ExitCode.OK if self.is_complete or has_regression or allow_incomplete else ExitCode.COULD_NOT_MEASURE


def largest_first(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(sorted(steps, key=lambda step: -max(abs(case.size) for case in step.cases)))


def mark_undone(steps: Sequence[Step], ends: Iterable[Outcome] = ()) -> list[Step]:
    """Fill in `undone_by`. The steps must be in order, the oldest first.

    What is left of a large step can hide in its error. So if the `ends` still differ, some step must be to blame.
    """

    def marked(case: StepOutcome, later_steps: Sequence[Step]) -> StepOutcome:
        later = [(step.commit, other) for step in later_steps for other in step.cases if other.name == case.name]
        if case.verdict == Verdict.BROKEN:
            return case
        return case.model_copy(update={"undone_by": undone_by(case, later, case.factor)})

    cases = [[marked(case, steps[position + 1 :]) for case in step.cases] for position, step in enumerate(steps)]
    lasting = {(case.name, case.verdict) for of_step in cases for case in of_step if not case.undone_by}
    unexplained = {(one.name, one.verdict) for one in ends} - lasting
    return [
        step.with_cases(
            case.model_copy(update={"undone_by": None}) if (case.name, case.verdict) in unexplained else case
            for case in of_step
        )
        for step, of_step in zip(steps, cases, strict=True)
    ]
