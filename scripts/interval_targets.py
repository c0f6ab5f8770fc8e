"""Measures whether intervals hold a known ratio, on a quiet machine and on a busy one. Run nothing else meanwhile."""

import contextlib
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from chainer_repository import Repository, download_source
from scratch_project import ScratchProject

from opwatch.builds.builder import Builder
from opwatch.builds.histories import open_history
from opwatch.builds.targets import resolve_target
from opwatch.contract.facts import Device, Tier
from opwatch.measure.comparison import match_cases
from opwatch.measure.options import WorkerOptions
from opwatch.measure.pair import RoundOptions
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.selection import Selection
from opwatch.model.verdict import Side
from opwatch.project.config_files import open_project

RATIOS = (1.05, 3, 60)
BUSY_PROCESSES = 8
# The head repeats the base's work, so the true ratio is known. A wait on the clock would not slow down under load.
KNOWN_WORK = """
import builtins
_IS_HEAD = False
def known_work(x, repeats, ratio):
    for _ in range(round(repeats * ratio) if _IS_HEAD else repeats):
        builtins.sum(range(1000))
    return x
"""
DECLARATION = f"""
from ._harness import SMOKE, Case, Operator

class KnownWork(Operator):
    cases = [Case((8,), tier=SMOKE, repeats=n, ratio=ratio) for ratio in {RATIOS} for n in range(20, 161, 20)]
    differentiable = False
    reference = lambda x: x
    chainer = lambda F, x, repeats, ratio: F.known_work(x, repeats, ratio)
"""


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    """Each process has its own session, because Linux shares a CPU between sessions before it does within one."""
    command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(BUSY_PROCESSES)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def print_coverage(title: str, reports: list[dict[str, Any]]) -> None:
    for ratio in RATIOS if reports else ():
        cases = [case for report in reports for case in report["cases"] if f"ratio={ratio} " in case["name"]]
        held = sum(case["interval"][0] <= ratio <= case["interval"][1] for case in cases)
        slower = sum(case["verdict"] == "slower" for case in cases)
        middle = statistics.median(case["ratio"] for case in cases)
        print(f"{title}, ratio {ratio}: {held} of {len(cases)} intervals hold it, {slower} slower, median {middle:.4g}")
    sys.stdout.flush()


def print_real_change(project: ScratchProject) -> None:
    def ratio() -> str:
        (case,) = project.report("compare", "2.1.0", "2.0.2", "--bench", r"Upsampling2D\.time_forward")["cases"]
        return f"{case['ratio']:.1f} ({case['interval'][0]:.1f} to {case['interval'][1]:.1f})"

    quiet = ratio()
    with busy_machine():
        print(f"upsampling_2d, 2.1.0 to 2.0.2: {quiet} quiet, {ratio()} busy", flush=True)


def print_parent_bias(folder: Path, parents: int, children: int = 3) -> None:
    """A one-way analysis of variance of one build against itself, with the parents as groups."""
    project = open_project(folder / "asv.conf.json")
    build = Builder(project).build(resolve_target(project, open_history(project), "7.8.1"))
    with WorkerPair.of(build, build, WorkerOptions.of(project)) as pair:
        findings = match_cases(pair, Selection(("time_forward",), Tier.SMOKE, Device.CPU), 1.03).findings
        groups: list[list[list[float]]] = [[[] for _ in range(parents)] for _ in findings]
        for parent in range(parents):
            pair.begin_rounds(findings[0].cases, needs_new_parents=True)
            for child in range(children):
                pair.end_children()
                options = RoundOptions(Side(child % 2), cpu=0, target_error=0.004, max_seconds=0.1)
                for finding, rounds in zip(findings, groups, strict=True):
                    rounds[parent].append(pair.measure_round(finding.cases, options).log_ratio)
    within = [statistics.mean(map(statistics.variance, rounds)) for rounds in groups]
    shared = [
        statistics.variance(map(statistics.mean, rounds)) - own / children
        for rounds, own in zip(groups, within, strict=True)
    ]
    for title, variances in (("between children of one parent", within), ("shared by a parent's children", shared)):
        deviations = [math.sqrt(max(0, variance)) for variance in variances]
        summary = f"median {statistics.median(deviations):.2%}, largest {max(deviations):.2%}"
        print(f"standard deviation {title}, over {len(deviations)} cases: {summary}", flush=True)


@click.command(help=__doc__)
@click.option("--quiet", default=5, help="Runs of the known ratios on a quiet machine.")
@click.option("--busy", default=3, help="The same, beside eight busy processes.")
@click.option("--parents", default=8, help="Pairs of parents, for measuring the bias that their children share.")
def main(quiet: int, busy: int, parents: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        releases = ScratchProject(folder / "releases", "releases")
        print_real_change(releases)

        repository = Repository(folder / "chainer", download_source("7.8.1", folder / "source"))
        repository.append("chainer/functions/__init__.py", KNOWN_WORK)
        base = repository.commit("Add a function of known cost")
        repository.replace("chainer/functions/__init__.py", "_IS_HEAD = False", "_IS_HEAD = True")
        head = repository.commit("Repeat its work")
        project = ScratchProject(folder / "project", repository.folder)
        project.declare(DECLARATION)
        command = ("compare", base, head, "--bench", r"KnownWork\.time_")
        print_coverage("quiet", [project.report(*command) for _ in range(quiet)])
        with busy_machine():
            print_coverage("busy", [project.report(*command) for _ in range(busy)])
        if parents:
            print_parent_bias(releases.folder, parents)


if __name__ == "__main__":
    main()
