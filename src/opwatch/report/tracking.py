"""The summary that ends `opwatch track`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..builds.histories.protocol import History
from ..model.steps import Step, StepKind, StepOutcome, largest_first
from ..model.verdict import Undecided
from ..project.project import Project
from ..results.breakages import Breakage
from ..stats.sequential import small_change_bound
from ..system.text import counted, first_few, one_line
from .steps import changelog

_STEPS_SHOWN = 5


@dataclass(frozen=True)
class TrackSummary:
    steps: Sequence[Step]
    breakages: Sequence[Breakage]
    # The commit and case name of each accepted regression.
    accepted: Collection[tuple[str, str]]
    undecided: Sequence[Undecided]
    # The revisions that have values, but were compared with no other.
    uncompared: Sequence[str]
    # Whether any two revisions were compared. If none were, "no change" would claim too much.
    has_pairs: bool

    @property
    def unmended(self) -> list[Breakage]:
        return list(filter(self._is_open, self.breakages))

    def text(self, project: Project, history: History, factor: float) -> str:
        others = [one for one in self.breakages if not self._is_open(one)]
        sections = {
            "Broken, and not mended yet": _as_steps(self.unmended, project, history, factor),
            "Largest changes": largest_first(self.steps)[:_STEPS_SHOWN],
            "Broken earlier, or accepted": _as_steps(others, project, history, factor)[:_STEPS_SHOWN],
        }
        parts = [f"{title}:\n\n{changelog(steps)}" for title, steps in sections.items() if steps]
        if self.has_pairs and not parts:
            parts.append("No change was confirmed.")
        return "\n\n".join([*parts, *self._doubts(history), *self._small_doubts(factor), *self._left_alone(history)])

    def _left_alone(self, history: History) -> list[str]:
        labels = ", ".join(first_few([history.label(commit) for commit in self.uncompared], _STEPS_SHOWN))
        reason = "A revision is compared only with a measured ancestor or descendant."
        return [f"Measured, but compared with nothing: {labels}. {reason}"] if labels else []

    def _doubts(self, history: History) -> list[str]:
        wide = [one for one in self.undecided if not one.is_small]
        lines = [f"  {history.label(one.base)}..{history.label(one.head)}  {one_line(one.name)}" for one in wide]
        heading = f"{counted(len(wide), 'comparison')} could not be decided, and may hide a change:"
        return ["\n".join([heading, *first_few(lines, _STEPS_SHOWN, "  and {} more")])] if lines else []

    def _small_doubts(self, factor: float) -> list[str]:
        count = sum(one.is_small for one in self.undecided)
        text = (
            f"{counted(count, 'comparison')} ruled out a change of {100 * (small_change_bound(factor) - 1):.3g}%, "
            f"but not one of {100 * (factor - 1):.3g}%. --retry measures them further."
        )
        return [text] if count else []

    def _is_open(self, breakage: Breakage) -> bool:
        return breakage.still_fails and (breakage.commit, breakage.case.name) not in self.accepted


def _as_steps(breakages: Iterable[Breakage], project: Project, history: History, factor: float) -> list[Step]:
    """The newest first."""
    by_ends: dict[tuple[str, str], dict[str, StepOutcome]] = defaultdict(dict)
    for one in breakages:
        outcome = StepOutcome(
            **dict(one.outcome(project, factor)), undone_by=one.mended_at and history.name(one.mended_at)
        )
        by_ends[one.after or one.commit, one.commit].setdefault(outcome.name, outcome)
    steps = []
    for (after, commit), outcomes in by_ends.items():
        old, new = history.describe([after, commit])
        kind = StepKind.COMMIT if new.follows or after == commit else StepKind.RANGE
        steps.append((new.date, Step.of(kind, old.name, new.name, new.subject, outcomes.values())))
    return [step for _, step in sorted(steps, key=lambda pair: -pair[0])]
