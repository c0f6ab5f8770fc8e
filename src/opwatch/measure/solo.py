"""Measures one build by itself, for a point in its history."""

import os
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..cases import Case
from .process import CaseEnded
from .runner import Runner

# A case's rounds are a chunk apart, so that one slow moment of the machine spoils one of them at most.
_CHUNK = 12


@dataclass
class Measurement:
    case: Case
    samples: list[float] = field(default_factory=list)
    number: int | None = None
    # For a benchmark that is not a timing.
    value: Any = None
    ended: CaseEnded | None = None
    profile: bytes | None = None
    output: str = ""
    seconds_spent: float = 0.0
    # The packages and platform that it ran on.
    context: dict[str, Any] | None = None


def measure(
    runner: Runner,
    cases: Sequence[Case],
    rounds: int | None = None,
    only_rounds: Collection[int] | None = None,
    profile: bool = False,
) -> Iterator[Measurement]:
    """Yields each case as soon as it is finished. As in asv, rounds count down to 1."""

    def rounds_of(case: Case) -> list[int]:
        count = (rounds or case.benchmark["rounds"]) if "rounds" in case.benchmark else case.facts.get("rounds", 1)
        return [number for number in range(count, 0, -1) if only_rounds is None or number in only_rounds]

    for start in range(0, len(cases), _CHUNK):
        pending = [(Measurement(case), rounds_of(case)) for case in cases[start : start + _CHUNK]]
        while pending := [(measurement, left) for measurement, left in pending if left]:
            runner.end_child()
            for measurement, left in pending:
                _run_round(runner, measurement, profile and left[0] == 1)
                del left[: len(left) if measurement.ended else 1]
                if not left:
                    yield measurement


def _run_round(runner: Runner, measurement: Measurement, profile: bool) -> None:
    started = time.monotonic()
    try:
        runner.open(measurement.case)
        result = runner.ask("run")["result"]
        if profile:
            with tempfile.TemporaryDirectory() as folder:
                path = os.path.join(folder, "profile")
                runner.ask("profile", path=path)
                measurement.profile = Path(path).read_bytes()
        runner.close_case()
    except CaseEnded as ended:
        if ended.may_be_inherited:
            return _run_round(runner, measurement, profile)
        measurement.ended = ended
    else:
        measurement.output = runner.output
        if isinstance(result, dict) and "samples" in result:
            measurement.samples += result["samples"]
            measurement.number = result["number"]
        else:
            measurement.value = result
            if "rounds" in measurement.case.facts:
                # Seconds from one call in each process.
                measurement.samples.append(result)
                measurement.number = 1
    measurement.seconds_spent += time.monotonic() - started
