"""Runs parts within one time budget, each in a process of its own, and says how each ends as soon as it has."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .report import Report, verdict
from .result import PartResult

# A part is asked to stop this long before it is killed, so that it can say what is left.
_SECONDS_TO_WIND_UP = 10.0


class Part(NamedTuple):
    # It takes its deadline, on the clock of `time.monotonic`.
    run: Callable[[float], PartResult]
    # A guess for a real GPU and 16 cores. It only divides the budget.
    seconds: float
    # A part that times something has the GPU alone.
    times: bool = True


def run_parts(parts: Mapping[str, Part], report: Report, command: Sequence[str], end: float) -> int:
    """`command` is followed by a part's name, its deadline, and the file for its result. All is over at `end`."""
    report.forget(parts)
    together = [name for name, part in parts.items() if not part.times]
    steps = [together] * bool(together) + [[name] for name, part in parts.items() if part.times]
    guesses, held = [max(parts[name].seconds for name in step) for step in steps], 0
    for place, step in enumerate(steps):
        seconds = seconds_for_first(guesses[place:], max(0, end - time.monotonic()))
        print(f"{', '.join(step)}: running, for at most {seconds:.0f} s", flush=True)
        run = partial(_run_apart, command, report.folder, seconds)
        with ThreadPoolExecutor(len(step)) as pool:
            names = {pool.submit(run, name): name for name in step}
            for done in as_completed(names):
                name, result = names[done], done.result()
                report.add(name, result)
                print(f"{name}: {verdict(result)} in {result.seconds:.0f} s: {result.summary}", flush=True)
                held += result.holds
    print(f"{held} of {len(parts)} parts hold. The report is {os.path.relpath(report.path)}", flush=True)
    return int(held < len(parts))


def seconds_for_first(guesses: Sequence[float], left: float) -> float:
    """All that the later steps should not need. If time is short, each step gets its share."""
    return max(left - sum(guesses[1:]), left * guesses[0] / sum(guesses))


def _run_apart(command: Sequence[str], folder: Path, seconds: float, name: str) -> PartResult:
    if seconds <= _SECONDS_TO_WIND_UP:
        return PartResult(holds=False, summary="the budget left no time to start it")
    started, file = time.monotonic(), folder / f"{name}.found"
    arguments = [name, str(started + seconds - _SECONDS_TO_WIND_UP), str(file)]
    try:
        done = subprocess.run([*command, *arguments], timeout=seconds, stderr=subprocess.PIPE, errors="replace")
        lines = "\n".join(f"    {line}" for line in done.stderr.splitlines())
        crash = PartResult(holds=False, summary=f"it ended with status {done.returncode}", details=lines)
        result = PartResult.model_validate_json(file.read_bytes()) if done.returncode == 0 else crash
    except subprocess.TimeoutExpired:
        result = PartResult(holds=False, summary="it ran out of time, and was killed")
    file.unlink(missing_ok=True)
    return result.model_copy(update={"seconds": time.monotonic() - started})
