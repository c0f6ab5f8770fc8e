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


def print_misses(project: ScratchProject, merge: str, report: dict[str, Any]) -> None:
    unchanged = {case["name"] for case in report["cases"] if case["basis"] == "unchanged"}
    changes = [case for case in compare(project, merge, "--all")["cases"] if case["verdict"] in ("slower", "faster")]
    missed = [case["name"] for case in changes if case["name"] in unchanged]
    print(f"  confirmed by --all but called unchanged: {len(missed)} of {len(changes)}", *missed, flush=True)


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--merges", default=20, help="Merges to draw at random.")
@click.option("--seed", default=0)
@click.option("--verify", default=21, help="How many merges, from the named one on, to compare with --all too.")
@click.option("--stock/--no-stock", default=True, help="Whether to time asv's own engine on the named merge.")
def main(repository: Path, merges: int, seed: int, verify: int, stock: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        project = ScratchProject(Path(name), repository)
        print("Cold: no environment, no builds and no checks.")
        report = compare(project, NAMED_MERGE)
        print("From here on, the base is built and checked, and the head is neither.")
        seconds = []
        for position, merge in enumerate([NAMED_MERGE, *random_merges(repository, merges, seed)]):
            if position:
                project.run("opwatch", "compare", f"{merge}^^", f"{merge}^", *STANDARD, "--time-budget", "0.001")
            project.forget_build(merge)
            report = compare(project, merge)
            seconds.append(report["wall_seconds"])
            if position < verify:
                project.forget_build(merge)
                print_misses(project, merge, report)
        if merges:
            print(f"median of {merges} merges: {statistics.median(seconds[1:]):.0f} s", flush=True)
        if stock:
            project.configure(engine="asv")
            options = ("--factor", "1.03", "--launch-method", "forkserver")
            done, taken = project.run("asv", "continuous", f"{NAMED_MERGE}^", NAMED_MERGE, *options, tier="standard")
            print(f"asv's engine on {NAMED_MERGE}: {taken:.0f} s, exit {done.returncode}")


if __name__ == "__main__":
    main()
