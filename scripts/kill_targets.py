"""Signals and kills runs at seeded moments. Reports any signal that is ignored, and any work that is lost."""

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
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import click
import psutil
from chainer_repository import BIN, Repository, download_source
from scratch_project import ScratchProject

from opwatch.model.case import case_names
from opwatch.results.notes import NOTES_FORMAT, Ratio

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_FORWARD = "    def forward_cpu(self, x):\n"
_GRACE_SECONDS = 30
# A run that takes longer than this to stop has gone on working, whatever its exit code.
_PROMPT_SECONDS = 5
# A process that is already exiting still looks alive for a moment.
_EXITING_SECONDS = 0.2
_SHARE_IN_START_UP = 0.4
# The commands run side by side, and each takes its turn in this list. The slowest gets the fewest interruptions.
_TURNS = ("track", "asv run -k", "hunt", "track", "asv run -k", "asv run -k")

Command = Sequence[str]
Finished = dict[tuple[str, ...], float]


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


def finished_values(results: Path) -> Finished:
    """Each stored point and paired ratio. Raises ValueError for a file that does not open."""
    finished: Finished = {}
    for path in results.rglob("[!.]*.*"):
        data = json.loads(path.read_bytes())
        for name, (values, params, *_) in data.get("results", {}).items():
            for case, value in zip(case_names(name, params), values or (), strict=False):
                if value is None or not math.isnan(value):
                    finished["point", data["commit_hash"], case] = value
        for key, outcomes in data.get("comparisons", {}).items():
            finished |= {("journal", key, case): outcome["ratio"] for case, outcome in outcomes.items()}
        for pairing in NOTES_FORMAT.unpack(data).get("pairings", []):
            # A search may take a better ratio later, so only a decided one counts as finished.
            for ratio in (one for one in map(Ratio._make, pairing["ratios"]) if one.is_decided):
                finished["pair", pairing["base"], path.name, ratio.name] = ratio.estimate[0] if ratio.estimate else 0
        for step in data.get("steps", []):
            finished |= {("step", step["commit"], case["name"]): case["ratio"] for case in step["cases"]}
    return finished


@dataclass(frozen=True)
class Interruption:
    name: str
    send: Callable[[int], object]
    # The exit codes that show that it took effect. Python gives -N where a shell gives 128 + N.
    exit_codes: tuple[int, ...]
    undo: Callable[[], object] = lambda: None


def by_signal(number: int, whole_group: bool) -> Interruption:
    """A terminal signals the whole group, and `kill` one process."""
    send = os.killpg if whole_group else os.kill
    return Interruption(signal.Signals(number).name, lambda pid: send(pid, number), (128 + number, -number))


def by_full_disk(ballast: Path) -> Interruption:
    def fill(pid: int) -> None:
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as stream:
            while True:
                stream.write(bytes(2**20))

    return Interruption("full disk", fill, (), lambda: ballast.unlink(missing_ok=True))


@dataclass(frozen=True)
class Outcome:
    # False if the run had ended by itself.
    was_cut_short: bool
    exit_code: int
    seconds_to_stop: float
    kept: int
    # Each starts with its kind and a colon.
    faults: list[str]


class Trials:
    """Of one command in one project. It is first run whole, to learn how long it takes and what it stores.

    Each later run resumes the one before it. Once a run has finished, the next starts with no results and no builds.
    """

    def __init__(self, folder: Path, command: Command) -> None:
        self._folder, self._command, self._mark = folder, command, secrets.token_hex(8)
        self._results = folder / "results"
        self._points: set[tuple[str, ...]] = set()
        self._finished: Finished = {}
        self._clear()
        started = time.monotonic()
        if faults := self.finish():
            raise RuntimeError(faults)
        self.seconds = time.monotonic() - started

    def strike(self, interruption: Interruption, moment: float) -> Outcome:
        # The log is kept off the file system that may be filled.
        with tempfile.TemporaryFile() as log, self._start(log) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(moment)
            sent_at = time.monotonic()
            if was_running := process.poll() is None:
                interruption.send(process.pid)
            try:
                exit_code = process.wait(_GRACE_SECONDS + self.seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                exit_code = -1
            seconds = time.monotonic() - sent_at
            log.seek(0)
            output = log.read().decode(errors="replace")
        faults = [f"still running: {one}" for one in survivors("KILL_TRIAL", self._mark)]
        interruption.undo()
        is_too_late = exit_code == 0 and (seconds < _EXITING_SECONDS or not interruption.exit_codes)
        if not was_running or is_too_late:
            return Outcome(False, exit_code, seconds, 0, faults + self._check_finished(exit_code, output))
        # Python itself exits with 1 on Ctrl-C while it starts, before any program can take the signal.
        is_pythons_own = exit_code == 1 and output.startswith("Fatal Python error: init_")
        if interruption.exit_codes and exit_code not in interruption.exit_codes and not is_pythons_own:
            faults.append(f"ignored: exit code {exit_code} after {seconds:.1f} s: {output[-2000:]}")
        faults += self._check_kept()
        return Outcome(True, exit_code, seconds, len(self._finished), faults)

    def finish(self) -> list[str]:
        """Let a run go to its end. Returns the faults."""
        with self._start(subprocess.PIPE) as process:
            output = process.communicate()[0].decode(errors="replace")
        return self._check_finished(process.returncode, output)

    def _check_kept(self) -> list[str]:
        try:
            before, after = self._finished, finished_values(self._results)
        except ValueError as error:
            return [f"lost: a stored file does not open: {error}"]
        self._finished = after
        faults = [f"lost: {key}" for key in before.keys() - after.keys()]
        changed = {key for key in before.keys() & after.keys() if before[key] != after[key]}
        if "hunt" in self._command:
            # It compares two revisions again to confirm what its first look found. Its journal shows any other repeat.
            changed = {key for key in changed if key[0] != "pair"}
        return faults + [f"measured again: {key}" for key in changed]

    def _check_finished(self, exit_code: int, output: str) -> list[str]:
        faults = [f"failed to resume: exit code {exit_code}: {output[-2000:]}"] if exit_code else []
        faults += self._check_kept()
        points = {key for key, value in self._finished.items() if key[0] == "point" and value}
        self._points = self._points or points
        faults += [f"lost: never measured {key}" for key in self._points - points]
        faults += [f"left behind: {path}" for path in self._results.rglob(".*")]
        faults += [f"lost: set aside {path}" for path in self._results.rglob("*.damaged*")]
        self._clear()
        return faults

    def _clear(self) -> None:
        self._finished = {}
        for name in ("results", "html", "env/builds"):
            shutil.rmtree(self._folder / name, ignore_errors=True)

    def _start(self, output: int | IO[Any]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [str(BIN / self._command[0]), *self._command[1:]],
            cwd=self._folder,
            env={**os.environ, "OPWATCH_TIER": "smoke", "OPWATCH_DEVICE": "cpu", "KILL_TRIAL": self._mark},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _interrupt_often(
    project: ScratchProject, name: str, command: Command, count: int, seed: int, ballast: Path | None
) -> Counter[str]:
    draw, counts = random.Random(f"{seed} {name}"), Counter[str]()
    project.run("asv", "setup")
    trials, start_up = Trials(project.folder, command), project.run("opwatch", "--version")[1]
    print(f"{name}: a whole run takes {trials.seconds:.1f} s, and start-up {start_up:.1f} s", flush=True)
    faults = []
    while counts["sent"] < count:
        interruption = by_full_disk(ballast) if ballast else by_signal(draw.choice(SIGNALS), draw.random() < 0.5)
        earliest, latest = (0, start_up) if draw.random() < _SHARE_IN_START_UP else (start_up, trials.seconds)
        moment = draw.uniform(earliest, latest)
        outcome = trials.strike(interruption, moment)
        print(f"{name:11} {interruption.name:9} at {moment:5.2f} s: {outcome}", flush=True)
        faults += outcome.faults
        if interruption.exit_codes and outcome.seconds_to_stop > _PROMPT_SECONDS:
            faults.append("slow to stop")
        if outcome.was_cut_short:
            counts.update(["sent", name, interruption.name, f"exit code {outcome.exit_code}"])
            counts.update({"during start-up": int(moment < start_up), "with finished work kept": int(outcome.kept > 0)})
        elif outcome.exit_code:
            break  # A run that fails by itself would never be interrupted.
    for fault in trials.finish():
        print(f"{name:11} last run: {fault}", flush=True)
        faults.append(fault)
    counts.update(["faults"] * len(faults) + [fault.partition(":")[0] for fault in faults])
    return counts


@click.command(help=__doc__)
@click.option("--count", "--kills", default=200, show_default=True, help="How many runs to interrupt.")
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--fill",
    type=click.Path(exists=True, file_okay=False),
    help="Work in this folder, on a small file system of its own (1 GB), and fill that in place of a signal.",
)
def main(count: int, seed: int, fill: str | None) -> None:
    # A shell's background jobs ignore SIGINT, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started, counts = time.monotonic(), Counter({"ignored": 0, "lost": 0, "faults": 0})
    tempfile.gettempdir()  # Fixes this process's temporary folder before the variable changes.
    with tempfile.TemporaryDirectory(dir=fill) as scratch:
        folder = Path(scratch)
        os.environ["TMPDIR"] = scratch
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        repository = Repository(folder / "chainer", download_source("2.1.0", folder / "source"))
        plant_history(repository)
        by_name = commands(repository, r"\.(Relu|Tanh)\.time_forward.*cpu")
        # Each command has its own project, so they can run at once, unless they would fill each other's disk.
        with ThreadPoolExecutor(1 if fill else len(by_name)) as pool:
            runs = [
                pool.submit(
                    _interrupt_often,
                    ScratchProject(folder / f"project{position}", repository.folder),
                    name,
                    command,
                    sum(_TURNS[turn % len(_TURNS)] == name for turn in range(count)),
                    seed,
                    folder / "ballast" if fill else None,
                )
                for position, (name, command) in enumerate(by_name.items())
            ]
        for run in runs:
            counts.update(run.result())
    print(json.dumps({**counts, "seconds": round(time.monotonic() - started)}, indent=1, sort_keys=True))
    raise SystemExit(bool(counts["faults"]))


if __name__ == "__main__":
    main()
