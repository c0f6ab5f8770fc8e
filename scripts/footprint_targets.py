"""Measures what footprints save on real merges of Chainer, and whether they miss any. Run nothing else meanwhile."""

import random
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import click
from scratch_project import ScratchProject

NAMED_MERGE = "05657549a2"
STANDARD = ("--tier", "standard", "--factor", "1.03")


def random_merges(repository: Path, count: int, seed: int) -> list[str]:
    command = ["git", "rev-list", "--first-parent", "--merges", "v2.0.0..master"]
    merges = subprocess.run(command, cwd=repository, check=True, capture_output=True, text=True).stdout.split()
    return [merge[:10] for merge in random.Random(seed).sample(merges, count)]


def compare(project: ScratchProject, merge: str, *options: str) -> dict[str, Any]:
    report = project.report("compare", f"{merge}^", merge, *STANDARD, *options)
    ran = [case for case in report["cases"] if case["rounds"]]
    measured = sum(case["basis"] == "measured" for case in ran)
    verdicts = dict(Counter(case["verdict"] for case in ran))
    timing = f"{' '.join([merge, *options])}: {report['wall_seconds']:.0f} s, exit {report['exit_code']}"
    print(f"{timing}, {measured} of {len(ran)} measured, {verdicts}", report["why_all_were_measured"] or "", flush=True)
    return report


def edits_package(repository: Path, merge: str) -> bool:
    command = ["git", "diff", "--quiet", f"{merge}^", merge, "--", "chainer"]
    return subprocess.run(command, cwd=repository).returncode != 0


def print_misses(project: ScratchProject, merge: str, report: dict[str, Any]) -> None:
    unchanged = {case["name"] for case in report["cases"] if case["basis"] == "unchanged"}
    changes = [case for case in compare(project, merge, "--all")["cases"] if case["verdict"] in ("slower", "faster")]
    missed = [case["name"] for case in changes if case["name"] in unchanged]
    print(f"  confirmed by --all but called unchanged: {len(missed)} of {len(changes)}", *missed, flush=True)


def time_named_merge(project: ScratchProject, finds_misses: bool) -> None:
    print("Cold: no environment, no builds and no checks.")
    compare(project, NAMED_MERGE)
    print("The base is built and checked, and the head is neither.")
    project.forget_build(NAMED_MERGE)
    report = compare(project, NAMED_MERGE)
    if finds_misses:
        project.forget_build(NAMED_MERGE)
        print_misses(project, NAMED_MERGE, report)
    project.forget_build(NAMED_MERGE)
    project.configure(engine="asv")
    options = ("--factor", "1.03", "--launch-method", "forkserver")
    done, seconds = project.run("asv", "continuous", f"{NAMED_MERGE}^", NAMED_MERGE, *options, tier="standard")
    project.configure()
    print(f"asv's engine: {seconds:.0f} s, exit {done.returncode}", flush=True)


def time_merges(project: ScratchProject, repository: Path, merges: list[str]) -> None:
    print("Neither side is built or checked.")
    seconds = []
    for merge in merges:
        report = compare(project, merge)
        seconds.append(report["wall_seconds"])
        # A miss needs both an edit to the package and a case that was called unchanged.
        if edits_package(repository, merge) and any(case["basis"] == "unchanged" for case in report["cases"]):
            print_misses(project, merge, report)
    print(f"median of {len(merges)} merges: {statistics.median(seconds):.0f} s", flush=True)


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--named/--no-named", default=True, help=f"Whether to time {NAMED_MERGE}, with asv's engine beside it.")
@click.option("--misses/--no-misses", default=True, help="Whether to measure that merge with --all too.")
@click.option("--merges", default=20, help="Merges to draw at random.")
@click.option("--seed", default=0)
def main(repository: Path, named: bool, misses: bool, merges: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        project = ScratchProject(Path(name), repository)
        if named:
            time_named_merge(project, misses)
        if merges:
            time_merges(project, repository, random_merges(repository, merges, seed))


if __name__ == "__main__":
    main()
