"""Splits a run's cases into parts of similar cost, the same way on every machine."""

import hashlib
import heapq
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from pydantic import Field, PositiveInt

from ..contract.facts import Pass
from ..system.errors import OpwatchError
from .base import Record
from .case import Case

MAX_SHARDS = 1000
_ELEMENTS_PER_MS = 2000


def estimated_ms(case: Case) -> int:
    """The cost of comparing a case. It ignores stored timings, which may differ between the shards' machines."""
    passes = 2 if case.pass_ == Pass.BACKWARD else 1
    return case.metric.cost_ms + passes * math.prod(case.shape) // _ELEMENTS_PER_MS


def split(cases: Sequence[Case], count: int) -> list[list[Case]]:
    """Give each case, the most costly first, to the part with the least work. A part keeps the order of `cases`."""
    part_of: dict[Case, int] = {}
    # Balance each device separately, because GPU cases cost nothing on a machine without a GPU.
    for device in sorted({case.device for case in cases}):
        parts_in_use = set(part_of.values())
        loads = sorted((0, index in parts_in_use, index) for index in range(count))
        on_device = (case for case in cases if case.device == device)
        for case in sorted(on_device, key=lambda case: (-estimated_ms(case), case.name)):
            load, was_in_use, part_of[case] = loads[0]
            heapq.heapreplace(loads, (load + estimated_ms(case), was_in_use, part_of[case]))
    parts: list[list[Case]] = [[] for _ in range(count)]
    for case in cases:
        parts[part_of[case]].append(case)
    return parts


class ShardMark(Record):
    """Identifies one shard of one run, so that `merge` can tell whether it has them all."""

    index: PositiveInt
    count: int = Field(ge=1, le=MAX_SHARDS)
    # A digest of the whole run's cases and arguments.
    run: str


@dataclass(frozen=True)
class Shard:
    """The value of `--shard INDEX/COUNT`. The index starts at 1."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
            raise OpwatchError(f"--shard must be I/N, with I from 1 to N and N at most {MAX_SHARDS:,}, not '{text}'.")
        return cls(int(found[1]), int(found[2]))

    @property
    def fraction(self) -> float:
        return 1 / self.count

    def take(self, cases: Sequence[Case]) -> list[Case]:
        return split(cases, self.count)[self.index - 1]

    def mark(self, all_cases: Iterable[Case], *arguments: object) -> ShardMark:
        cases = sorted((case.name, case.version) for case in all_cases)
        run = hashlib.sha256(repr((cases, arguments)).encode()).hexdigest()[:16]
        return ShardMark(index=self.index, count=self.count, run=run)


def require_whole_run(marks: Sequence[tuple[PurePath, ShardMark]]) -> None:
    """Raise unless these files hold each shard of one run exactly once."""
    first_path, first = marks[0]
    seen: dict[int, PurePath] = {}
    for path, mark in marks:
        if (mark.run, mark.count) != (first.run, first.count):
            raise OpwatchError(
                f"{first_path} and {path} are shards of different runs: "
                "their revisions, cases, factor or number of shards differ."
            )
        if mark.index in seen:
            raise OpwatchError(f"Shard {mark.index} is given twice: {seen[mark.index]} and {path}.")
        seen[mark.index] = path
    if missing := [f"{index}/{first.count}" for index in range(1, first.count + 1) if index not in seen]:
        raise OpwatchError(f"Missing shard {', '.join(missing)}. Nothing was merged.")
