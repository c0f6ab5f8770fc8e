"""Kills runs at seeded random moments, and checks that nothing is lost, left running or measured twice."""

import contextlib
import json
import math
import os
import random
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import psutil
from chainer_repository import BIN, Repository, download_source
from scratch_project import ScratchProject

from opwatch.model.case import case_names

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_FORWARD = "    def forward_cpu(self, x):\n"
_GRACE_SECONDS = 30

Command = Sequence[str]
Blow = Callable[["subprocess.Popen[bytes]"], object]


def plant_history(repository: Repository) -> None:
    repository.replace(
        "chainer/functions/activation/relu.py", _FORWARD, f"{_FORWARD}        __import__('time').sleep(0.002)\n"
    )
    repository.commit("Slow relu down")


def commands(repository: Repository, pattern: str) -> dict[str, Command]:
    paired = (f"{repository.first}..trunk", "--bench", pattern, "--factor", "1.5")
    return {
        "track": ("opwatch", "track", *paired),
        "hunt": ("opwatch", "hunt", *paired),
        "asv run -k": ("asv", "run", "-k", "trunk", "--bench", pattern),
    }


def survivors(variable: str, value: str) -> list[str]:
    """The processes that have this in their environment, once they have had time to end."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while True:
        processes = psutil.process_iter(["environ", "cmdline"])
        found = [" ".join(p.info["cmdline"]) for p in processes if (p.info["environ"] or {}).get(variable) == value]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


def finished_work(results: Path) -> dict[tuple[str, ...], float]:
    """Each stored point and paired ratio. Raises ValueError for a file that does not open."""
    work: dict[tuple[str, ...], float] = {}
    for path in results.rglob("[!.]*.*"):
        data = json.loads(path.read_bytes())
        for name, (values, params, *_) in data.get("results", {}).items():
            for case, value in zip(case_names(name, params), values or (), strict=False):
                if value is None or not math.isnan(value):
                    work["point", data["commit_hash"], case] = value
        for key, outcomes in data.get("comparisons", {}).items():
            work |= {("journal", key, case): outcome["ratio"] for case, outcome in outcomes.items()}
        for step in data.get("steps", []):
            work |= {("step", step["commit"], case["name"]): case["ratio"] for case in step["cases"]}
    return work


@dataclass(frozen=True)
class Outcome:
    # False if the run had ended well before the blow could tell.
    was_cut_short: bool
    kept: int
    faults: list[str]


class Trials:
    """Of one command in one project. It is first run whole, to learn how long it takes and what it stores."""

    def __init__(self, folder: Path, command: Command) -> None:
        self._folder, self._command, self._mark = folder, command, secrets.token_hex(8)
        self._results = folder / "results"
        self._clear()
        started = time.monotonic()
        if fault := self._run_whole():
            raise RuntimeError(fault)
        self.seconds = time.monotonic() - started
        self._points = self._points_in(finished_work(self._results))

    def strike(self, blow: Blow, moment: float, mend: Callable[[], object] = lambda: None) -> Outcome:
        self._clear()
        with self._start(subprocess.DEVNULL) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(moment)
            blow(process)
        faults = [f"still running: {one}" for one in survivors("KILL_TRIAL", self._mark)]
        mend()
        try:
            before = finished_work(self._results)
        except ValueError as error:
            return Outcome(True, 0, [*faults, f"a stored file does not open: {error}"])
        faults += filter(None, [self._run_whole()])
        after = finished_work(self._results)
        # `track` replaces a point once it has paired it, and the points after it may then need pairing too.
        paired = {key[2] for key in after.keys() - before.keys() if key[0] == "step" and "track" in self._command}
        redone = [key for key, value in before.items() if after.get(key) != value and key[2] not in paired]
        faults += [f"measured again: {key}" for key in redone]
        faults += [f"never measured: {key}" for key in self._points - self._points_in(after)]
        faults += [f"left behind: {path}" for path in self._results.rglob(".*")]
        faults += [f"set aside: {path}" for path in self._results.rglob("*.damaged*")]
        return Outcome(process.returncode != 0, len(before), faults)

    def _clear(self) -> None:
        for name in ("results", "html", "env/builds"):
            shutil.rmtree(self._folder / name, ignore_errors=True)

    def _start(self, output: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [str(BIN / self._command[0]), *self._command[1:]],
            cwd=self._folder,
            env={**os.environ, "OPWATCH_TIER": "smoke", "OPWATCH_DEVICE": "cpu", "KILL_TRIAL": self._mark},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # A shell's background jobs ignore it, and so would ours.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    def _run_whole(self) -> str | None:
        with self._start(subprocess.PIPE) as process:
            output = process.communicate()[0].decode()
        return f"exit code {process.returncode}: {output}" if process.returncode else None

    @staticmethod
    def _points_in(work: dict[tuple[str, ...], Any]) -> set[tuple[str, ...]]:
        return {key for key, value in work.items() if key[0] == "point" and value}


def by_signal(number: int, whole_group: bool) -> Blow:
    """A terminal signals the whole group, and `kill` one process."""
    return lambda process: process.poll() is None and (os.killpg if whole_group else os.kill)(process.pid, number)


def _fill(ballast: Path) -> None:
    with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as stream:
        while True:
            stream.write(bytes(2**20))


@click.command(help=__doc__)
@click.option("--kills", default=50, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--fill",
    type=click.Path(exists=True, file_okay=False),
    help="Work in this folder, on a small file system of its own (500 MB), and fill that in place of a signal.",
)
def main(kills: int, seed: int, fill: str | None) -> None:
    draw, counts = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory(dir=fill) as scratch:
        folder, ballast = Path(scratch), Path(scratch, "ballast")
        os.environ["TMPDIR"] = scratch
        repository = Repository(folder / "chainer", download_source("2.1.0", folder / "source"))
        repository.commit("Change nothing")
        plant_history(repository)
        project = ScratchProject(folder / "project", repository.folder)
        project.run("asv", "setup")
        pattern = r"\.(Relu|Tanh|Sigmoid|Softmax|LogSoftmax|Upsampling2D|MaxPooling2D)\.time"
        all_trials = {name: Trials(project.folder, one) for name, one in commands(repository, pattern).items()}
        while counts["kills"] < kills:
            name, number = draw.choice(list(all_trials)), draw.choice(SIGNALS)
            moment, whole_group = draw.uniform(0, all_trials[name].seconds), draw.random() < 0.5
            blow = (lambda process: _fill(ballast)) if fill else by_signal(number, whole_group)
            outcome = all_trials[name].strike(blow, moment, lambda: ballast.unlink(missing_ok=True))
            kind = "full disk" if fill else number.name
            print(f"{name:11} {kind:9} at {moment:5.1f} s: {outcome}", flush=True)
            if outcome.was_cut_short:
                counts.update(["kills", name, kind, *["with finished work kept"] * bool(outcome.kept)])
            counts["with a fault"] += bool(outcome.faults)
    print(json.dumps(counts, indent=1, sort_keys=True))
    raise SystemExit(bool(counts["with a fault"]))


if __name__ == "__main__":
    main()
