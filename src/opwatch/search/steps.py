"""Confirmed changes between two revisions, and the file that keeps them."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..files import read_versioned, write_versioned
from ..formats import Steps
from .narrowing import Outcome, size_of

FORMAT = 1
_UNDOING_SHARE = 0.75
_Where = TypeVar("_Where")

# The form that `--json` gives a step.
Step = dict[str, Any]


def make_step(history: Any, kind: str, after: str, commit: str, cases: Iterable[Outcome]) -> Step:
    return {
        "kind": kind,
        "after": history.full_name(after),
        "commit": history.full_name(commit),
        "subject": history.subject(commit),
        "cases": sorted(cases, key=lambda case: -abs(size_of(case))),
    }


def largest_first(steps: Iterable[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: -max(abs(size_of(case)) for case in step["cases"]))


def undone_by(size: float, later: Iterable[tuple[_Where, float]]) -> _Where | None:
    """The first of the later changes, all log ratios, by which most of this one is taken back."""
    since = 0.0
    for where, other in later:
        since += other if math.isfinite(other) else 0
        if -since / size >= _UNDOING_SHARE:
            return where
    return None


def mark_undone(steps: Sequence[Step]) -> None:
    """Given oldest first."""
    for position, step in enumerate(steps):
        for case in step["cases"]:
            later = (
                (one["commit"], size_of(other))
                for one in steps[position + 1 :]
                for other in one["cases"]
                if other["name"] == case["name"]
            )
            case["undone_by"] = undone_by(size_of(case), later)


class StepLog:
    """Every paired result that `track` and `hunt` have reached on one machine, in one environment."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.steps: list[Step] = read_versioned(path, FORMAT, Steps).get("steps", [])

    def outcome(self, after: str, commit: str, name: str, version: str) -> Outcome | None:
        steps = (step for step in self.steps if (step["after"], step["commit"]) == (after, commit))
        cases = (case for step in steps for case in step["cases"])
        return next((case for case in cases if (case["name"], case["version"]) == (name, version)), None)

    def add(self, new: Iterable[Step]) -> None:
        """A case's newer result between the same two revisions replaces its older one."""
        for step in new:
            names = {case["name"] for case in step["cases"]}
            twins = [old for old in self.steps if (old["after"], old["commit"]) == (step["after"], step["commit"])]
            for old in twins:
                old["cases"] = [case for case in old["cases"] if case["name"] not in names]
            if same := next((old for old in twins if old["kind"] == step["kind"]), None):
                same["cases"] += step["cases"]
            else:
                self.steps.append({**step, "cases": list(step["cases"])})
        self.steps = [step for step in self.steps if step["cases"]]
        write_versioned(self._path, FORMAT, {"steps": self.steps})
