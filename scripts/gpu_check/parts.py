"""Runs the parts, each in a process of its own, and writes the report."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from opwatch.contract.facts import Tier
from opwatch.gpu.watch import conditions_so_far
from opwatch.gpu.wording import conditions_text
from opwatch.report.comparison.markdown import code_span
from opwatch.system.errors import OpwatchError
from opwatch.system.nvml import gpus

from .agreement import check_agreement
from .answers import check_answers
from .result import PartResult, table
from .verdicts import check_identical, check_planted
from .workloads import WORKLOADS, print_workload

# A part stops itself after the first, and says what is left. It is killed after the second.
_SECONDS, _SECONDS_TO_KILL = 440, 470
_PACKAGES_NAMED = ("torch", "cupy", "numpy")


def _workload(name: str, deadline: float) -> PartResult:
    return print_workload(name, deadline, Tier(os.environ.get("OPWATCH_WORKLOAD_TIER", Tier.FULL)))


# The most valuable first: a timing means nothing until answers are right and the clock is true.
PARTS: dict[str, Callable[[float], PartResult]] = {
    "answers-torch": partial(check_answers, "torch"),
    "answers-cupy": partial(check_answers, "cupy"),
    "profiler-torch": partial(check_agreement, "torch"),
    "planted-torch": partial(check_planted, "torch"),
    "identical-torch-1": partial(check_identical, "torch", range(5)),
    "identical-torch-2": partial(check_identical, "torch", range(5, 10)),
    **{name: partial(_workload, name) for name in WORKLOADS},
    "answers-chainer": partial(check_answers, "chainer"),
    "planted-cupy": partial(check_planted, "cupy"),
    "identical-cupy": partial(check_identical, "cupy", range(10)),
    "profiler-cupy": partial(check_agreement, "cupy"),
}


def run_here(name: str, folder: Path) -> int:
    try:
        result = PARTS[name](time.monotonic() + _SECONDS)
    except OpwatchError as error:
        result = PartResult(holds=False, summary=str(error))
    if state := conditions_text(conditions_so_far()):
        result = result.model_copy(update={"details": f"GPU state: {state}.\n\n{result.details}"})
    _file_of(name, folder).write_text(result.model_dump_json())
    return 0


def run_each(names: Sequence[str], folder: Path, command: Sequence[str]) -> int:
    """`command` runs the one part that is named after it."""
    if unknown := [name for name in names if name not in PARTS]:
        raise SystemExit(f"There is no part '{unknown[0]}'. Choose from {', '.join(PARTS)}.")
    chosen, held = list(dict.fromkeys(names or PARTS)), 0
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    for name in chosen:
        _file_of(name, folder).unlink(missing_ok=True)
    _write_report(folder)
    for name in chosen:
        print(f"{name}: running", flush=True)
        result = _run_apart([*command, name], _file_of(name, folder))
        print(f"{name}: {_verdict(result)} in {result.seconds:.0f} s: {result.summary}", flush=True)
        held += result.holds
        _write_report(folder)
    print(f"{held} of {len(chosen)} parts hold. The report is {os.path.relpath(folder / 'report.md')}")
    return int(held < len(chosen))


def _run_apart(command: Sequence[str], file: Path) -> PartResult:
    started, setting = time.monotonic(), _setting()
    try:
        done = subprocess.run(command, timeout=_SECONDS_TO_KILL, stderr=subprocess.PIPE, text=True)
        lines = "\n".join(f"    {line}" for line in done.stderr.splitlines())
        crash = PartResult(holds=False, summary=f"it ended with status {done.returncode}", details=lines)
        result = PartResult.model_validate_json(file.read_text()) if done.returncode == 0 else crash
    except subprocess.TimeoutExpired:
        result = PartResult(holds=False, summary=f"it was stopped after {_SECONDS_TO_KILL} s")
    result = result.model_copy(update={"seconds": time.monotonic() - started, "setting": setting})
    file.write_text(result.model_dump_json())
    return result


def _setting() -> str:
    packages = {f"{one.name} {one.version}" for one in distributions() if one.name.startswith(_PACKAGES_NAMED)}
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPWATCH_")]
    return ", ".join([f"{datetime.now():%Y-%m-%d %H:%M}", *map(str, gpus()), *sorted(packages), *variables])


def _write_report(folder: Path) -> None:
    files = {name: _file_of(name, folder) for name in PARTS}
    results = {name: PartResult.model_validate_json(file.read_text()) for name, file in files.items() if file.exists()}
    rows = [
        [name, _verdict(one), f"{one.seconds:.0f} s", one.summary]
        if (one := results.get(name))
        else [name, "not run", "", ""]
        for name in PARTS
    ]
    sections = [f"## {name}\n\n{code_span(one.setting)}\n\n{one.details}".strip() for name, one in results.items()]
    parts = ["# GPU check", table(["part", "verdict", "took", "found"], rows), *sections]
    (folder / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _verdict(result: PartResult) -> str:
    return "holds" if result.holds else "FAILS"


def _file_of(name: str, folder: Path) -> Path:
    return folder / "parts" / f"{name}.json"
