"""Splits a run's cases by estimated cost, the same way on every machine, and tells whether the parts are all there."""

import hashlib
import heapq
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .cases import Case
from .errors import OpwatchError
from .files import write_versioned
from .formats import MAX_SHARDS
from .measure.paired import Plan

RECEIPT_FORMAT = 1
RECEIPTS = "shard-*-of-*.opwatch"

# `index`, `count`, and a digest of the whole `run`.
Mark = dict[str, Any]

_MILLISECONDS = {"time": 400, "memory": 30, "first_call": 1500, "import": 10_000}
_ELEMENTS_FOR_EACH_MILLISECOND = 2000


def estimated_milliseconds(case: Case) -> int:
    """From the declaration alone: stored timings may differ between the machines that must agree on a split."""
    shape = re.match(r"[\dx]*", case.facts.get("work", ""))
    elements = math.prod(int(size) for size in re.findall(r"\d+", shape[0] if shape else ""))
    passes = 2 if case.facts.get("pass") == "backward" else 1
    return _MILLISECONDS.get(case.metric, 1000) + passes * elements // _ELEMENTS_FOR_EACH_MILLISECOND


def split(cases: Sequence[Case], count: int) -> list[list[Case]]:
    """Dearest first, each to the lightest part. A part keeps the order of `cases`."""
    part_of: dict[Case, int] = {}
    # Each device apart, because GPU cases cost nothing where there is no GPU.
    for device in sorted({case.device for case in cases}):
        taken = set(part_of.values())
        loads = sorted((0, index in taken, index) for index in range(count))
        on_device = (case for case in cases if case.device == device)
        for case in sorted(on_device, key=lambda case: (-estimated_milliseconds(case), case.name)):
            load, was_taken, part_of[case] = loads[0]
            heapq.heapreplace(loads, (load + estimated_milliseconds(case), was_taken, part_of[case]))
    parts: list[list[Case]] = [[] for _ in range(count)]
    for case in cases:
        parts[part_of[case]].append(case)
    return parts


@dataclass(frozen=True)
class Shard:
    # From 1.
    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
            raise OpwatchError(f"--shard must be I/N, with I from 1 to N and N at most {MAX_SHARDS:,}, not '{text}'.")
        return cls(int(found[1]), int(found[2]))

    def take(self, cases: Sequence[Case]) -> list[Case]:
        return split(cases, self.count)[self.index - 1]

    def share_of(self, plan: Plan) -> Plan:
        """So that all shards together raise a false alarm no more often than one run."""
        return replace(plan, alarm_rate=plan.alarm_rate / self.count)

    def mark(self, all_cases: Iterable[Case], *arguments: object) -> Mark:
        cases = sorted((case.name, case.benchmark["version"]) for case in all_cases)
        run = hashlib.sha256(repr((cases, arguments)).encode()).hexdigest()[:16]
        return {"index": self.index, "count": self.count, "run": run}


class Receipt:
    """Says in a results folder which cases a shard owns, and that it has finished."""

    def __init__(self, results_dir: Path, mark: Mark, cases: Iterable[Case]) -> None:
        self._path = results_dir / f"shard-{mark['index']}-of-{mark['count']}-{mark['run']}.opwatch"
        self._data = {**mark, "history": results_dir.name, "cases": [case.name for case in cases]}
        for other in results_dir.glob(RECEIPTS):
            if not other.name.endswith(f"-of-{mark['count']}-{mark['run']}.opwatch"):
                other.unlink()
        self.write(exit_code=None)

    def write(self, exit_code: int | None) -> None:
        write_versioned(self._path, RECEIPT_FORMAT, {**self._data, "exit_code": exit_code})


def require_whole_run(marks: Sequence[tuple[Path, Mapping[str, Any]]]) -> None:
    first_path, first = marks[0]
    seen: dict[int, Path] = {}
    for path, mark in marks:
        if (mark["run"], mark["count"]) != (first["run"], first["count"]):
            raise OpwatchError(
                f"{first_path} and {path} are shards of different runs: "
                "their revisions, cases, factor or number of shards differ."
            )
        if mark["index"] in seen:
            raise OpwatchError(f"Shard {mark['index']} is given twice: {seen[mark['index']]} and {path}.")
        seen[mark["index"]] = path
    if missing := [f"{index}/{first['count']}" for index in range(1, first["count"] + 1) if index not in seen]:
        raise OpwatchError(f"Missing shard {', '.join(missing)}. Nothing was merged.")
