"""Measures the whole wait for a command, beside the same work by hand or in another release. Run nothing else.

OLD is a checkout of that release, after `make setup`.
"""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
from chainer_repository import BIN, ROOT
from own_work_targets import MODELS
from planted_environments import environment_like_this

NUMPY_RELEASES = ("1.24.4", "1.25.2", "1.26.4", "2.0.2", "2.1.3")
NUMPY_CASES = ("--tier", "wide", *(f"--op={name}" for name in ("sum", "sort", "matmul", "exp", "concatenate")))
LARGE_STEP = 1.1
_VERDICT = re.compile(r"^(slower|faster|same|unsure): ratio")
_old_argument = click.argument("old", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))


@dataclass(frozen=True)
class Run:
    seconds: float
    # When the first verdict was announced.
    verdict_seconds: float | None
    exit_code: int
    lines: list[str]


def timed(*command: object, cwd: Path | None = None) -> Run:
    started, lines, verdict_seconds = time.monotonic(), [], None
    with subprocess.Popen(
        list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            lines.append(line.rstrip())
            if verdict_seconds is None and _VERDICT.match(line):
                verdict_seconds = time.monotonic() - started
    return Run(time.monotonic() - started, verdict_seconds, process.returncode, lines)


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Of all child processes together, with each shared page counted once. The list holds it afterwards."""
    peak, is_done = [0], threading.Event()

    def watch() -> None:
        while not is_done.wait(0.1):
            with contextlib.suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                peak[0] = max(peak[0], sum(child.memory_full_info().pss for child in children))

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    is_done.set()


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@click.group(help=__doc__)
def main() -> None:
    # As for a user, whose Python keeps its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@main.command()
@click.argument("sides", nargs=2, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("script")
@click.option("--runs", default=3, show_default=True)
@click.option("--memory", is_flag=True, help="Measure peaks of memory, which slows everything.")
def work(sides: tuple[Path, Path], script: str, runs: int, memory: bool) -> None:
    """`compare` of two virtual environments, beside running FILE once in each. SCRIPT is FILE[:FUNCTION]."""
    by_hand = [(side / "bin" / "python", script.partition(":")[0]) for side in sides]
    compare = (BIN / "opwatch", "compare", *sides, "--script", script)
    if memory:
        for command in (*by_hand, (BIN / "opwatch", "list", "--help"), compare):
            with peak_memory() as peak:
                timed(*command)
            print(f"{peak[0] / 1e6:.0f} MB: {' '.join(map(str, command))}", flush=True)
        return
    # This brings their files into memory.
    for command in by_hand:
        timed(*command)
    ratios = []
    for _ in range(runs):
        hand, run = sum(timed(*command).seconds for command in by_hand), timed(*compare)
        ratios.append(run.seconds / hand)
        print(*filter(_VERDICT.match, run.lines), run.lines[-1], sep="\n")
        print(
            f"by hand {hand:.1f} s; opwatch {run.seconds:.1f} s, with the verdict at {run.verdict_seconds or 0:.1f} s; "
            f"exit code {run.exit_code}",
            flush=True,
        )
    print(f"{script}: {statistics.median(ratios):.1f} times by hand ({min(ratios):.1f} to {max(ratios):.1f})")


def tracked(program: Path, folder: Path, framework: str, releases: Sequence[str], cases: Sequence[str]) -> Run:
    """A first run of one operator installs the releases, and its results are then deleted."""
    timed(program, "init", folder, "--framework", framework)
    track = (program, "track", *(f"{release}^!" for release in releases))
    timed(*track, "--op=exp", "--metric=time", "--factor=2", cwd=folder)
    shutil.rmtree(folder / "results")
    run = timed(*track, *cases, cwd=folder)
    undecided = next((line for line in run.lines if "could not be decided" in line), "all decided")
    print(f"{program}: {run.seconds:.0f} s, exit code {run.exit_code}; {undecided}", flush=True)
    return run


def steps_in(folder: Path) -> dict[tuple[str, str], float]:
    """The confirmed ratios, by revision and case."""

    def within(node: object, commit: str = "") -> Iterator[tuple[tuple[str, str], float]]:
        if isinstance(node, dict) and node.get("verdict") in ("slower", "faster") and node.get("ratio"):
            yield (commit, node["name"]), node["ratio"]
        elif isinstance(node, dict | list):
            commit = node.get("commit") or node.get("to") or commit if isinstance(node, dict) else commit
            for child in node.values() if isinstance(node, dict) else node:
                yield from within(child, commit)

    return {key: ratio for log in folder.rglob("*steps*") for key, ratio in within(json.loads(log.read_text()))}


@main.command()
@_old_argument
@click.argument("releases", nargs=-1)
def numpy(old: Path, releases: tuple[str, ...]) -> None:
    """`track` of five operators in the wide tier, by default over five NumPy releases."""
    releases = releases or NUMPY_RELEASES
    with scratch() as folder:
        programs = {"old": old / ".venv" / "bin" / "opwatch", "new": BIN / "opwatch"}
        runs = [tracked(one, folder / name, "numpy", releases, NUMPY_CASES) for name, one in programs.items()]
        before, after = (steps_in(folder / name / "results") for name in programs)
    print(f"{runs[1].seconds / runs[0].seconds:.2f} of the old time")
    for title, steps, others in (("old", before, after), ("new", after, before)):
        large = {key: ratio for key, ratio in steps.items() if max(ratio, 1 / ratio) > LARGE_STEP}
        alone = {key: ratio for key, ratio in large.items() if (others.get(key, 1) - 1) * (ratio - 1) <= 0}
        print(f"{title}: {len(steps)} steps, {len(large)} over 10%; the other run lacks {len(alone)} of those: {alone}")


@main.command()
@click.argument("releases", nargs=-1, required=True)
def torch(releases: tuple[str, ...]) -> None:
    """`track` of PyTorch releases, in the standard tier, on the CPU. Each but the first is also confirmed."""
    with scratch() as folder:
        tracked(BIN / "opwatch", folder / "project", "torch", releases, ["--device=cpu"])


@main.command()
@_old_argument
def by_operator(old: Path) -> None:
    """`--by-operator` on DistilGPT-2, on identical sides. It needs `transformers` beside this script's PyTorch."""
    with scratch() as folder:
        (folder / "model.py").write_text(MODELS["gpt"][0])
        timed(sys.executable, "model.py", cwd=folder)
        sides = [environment_like_this(folder / side) for side in ("base", "head")]
        for program in (old / ".venv" / "bin" / "opwatch", BIN / "opwatch"):
            run = timed(program, "compare", *sides, "--script", "model.py:step", "--by-operator", cwd=folder)
            print(*(line for line in run.lines if "eplayed" in line), run.lines[-1], sep="\n")
            print(f"{program}: {run.seconds:.0f} s, exit code {run.exit_code}", flush=True)


@main.command()
@_old_argument
def demo(old: Path) -> None:
    """`make demo` in both checkouts, neither of which may have been run before."""
    for checkout in (old, ROOT):
        if any(not one.name.startswith("record-") for one in checkout.glob("results/*/*/")):
            raise click.UsageError(f"{checkout} already has results, so its demo would measure nothing.")
    for checkout in (old, ROOT):
        timed("make", "setup", cwd=checkout)
        run = timed("make", "demo", cwd=checkout)
        print(f"{checkout}: {run.seconds:.0f} s, exit code {run.exit_code}", flush=True)


if __name__ == "__main__":
    main()
