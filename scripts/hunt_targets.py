"""Times `hunt` on Chainer's history, from a cold start. Run nothing else meanwhile."""

import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click
from chainer_repository import BIN
from scratch_project import ScratchProject

OPERATORS = (
    *("upsampling_2d", "unpooling_2d", "constant_pad", "depthwise_convolution_2d"),
    *("maximum", "multiply", "gaussian_kl_divergence", "tanh"),
)
ON_CPU = ("--tier", "standard", "--device", "cpu")
AUDIT = (*ON_CPU, "--factor", "1.2")
BUDGETED = (*ON_CPU, *(f"--op={name}" for name in OPERATORS), "--metric", "time", "--factor", "1.3")
COMPARISON = re.compile(r"(\w+) \S+ to \S+: (\d+) cases?$")


def timed_hunt(project: ScratchProject, *args: str) -> dict[str, Any]:
    """Prints each commit as it is named, and then where the time went. A build counts for the work before it."""
    path = project.folder / "hunt.json"
    command = [str(BIN / "opwatch"), "hunt", *args, "--json", str(path)]
    print(*command[1:-2], flush=True)
    calls, cases, seconds, log = Counter[str](), Counter[str](), Counter[str](), []
    started, doing, since = time.monotonic(), "start", 0
    with subprocess.Popen(
        command, cwd=project.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        for line in run.stdout or ():
            now = round(time.monotonic() - started)
            log.append(f"{now:5} s  {line}")
            if re.match(r"Found \w+ in ", line):
                print(log[-1], end="", flush=True)
            if asked := COMPARISON.search(line):
                seconds[doing] += now - since
                doing, since = asked[1], now
                calls[doing] += 1
                cases[doing] += int(asked[2])
    total = round(time.monotonic() - started)
    seconds[doing] += total - since
    (project.folder / "hunt.log").write_text("".join(log))
    if not path.exists() or not path.read_text():
        raise SystemExit("".join(log))
    for purpose, spent in seconds.items():
        print(f"{purpose}: {spent} s, {calls[purpose]} comparisons, {cases[purpose]} cases")
    report: dict[str, Any] = json.loads(path.read_text())
    is_complete = report["finished"] and not report["undecided"] and not report["omissions"]
    print(f"{total} s, {report['builds']} builds, exit {run.returncode}, {'complete' if is_complete else 'incomplete'}")
    kinds = dict(Counter(step["kind"] for step in report["steps"]))
    print(f"finished: {report['finished']}; steps: {kinds}; undecided: {len(report['undecided'])}", flush=True)
    return report


def check_again(project: ScratchProject, step: dict[str, Any]) -> None:
    """Compare the step's commit with its parent, as a pull request. Footprints must not call its cases unchanged."""
    found = {case["name"]: case for case in step["cases"]}
    patterns = [word for name in found for word in ("--bench", f"^{re.escape(name)}$")]
    cases = project.report("compare", step["after"], step["commit"], *AUDIT, *patterns)["cases"]
    agreeing = sum(case["verdict"] == found[case["name"]]["verdict"] for case in cases)
    unchanged = sum(case["basis"] == "unchanged" for case in cases)
    print(f"{step['commit'][:10]} {step['subject']}: {agreeing} of {len(cases)} agree, {unchanged} called unchanged")
    for case in cases:
        if case["name"] in list(found)[:3]:
            print(f"    {case['name']}: hunt {found[case['name']]['ratio']}, compare {case['ratio']}", flush=True)


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--range", "range_spec", default="v2.0.0..master")
@click.option("--budget", type=float, help="Hunt only in the timings of eight operators, for this many seconds.")
@click.option("--sweep-only", is_flag=True, help="As in `hunt`.")
@click.option("--check", default=20, help="Without --budget: how many of the largest steps to check again.")
@click.option("--keep", type=click.Path(resolve_path=True, path_type=Path), help="A folder to keep the project in.")
def main(
    repository: Path, range_spec: str, budget: float | None, sweep_only: bool, check: int, keep: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as name:
        project = ScratchProject(keep or Path(name), repository)
        options = (*BUDGETED, "--time-budget", f"{budget:g}") if budget else AUDIT
        report = timed_hunt(project, range_spec, *options, *["--sweep-only"] * sweep_only)
        if budget:
            return
        commits = [step for step in report["steps"] if step["kind"] == "commit"]
        for step in [step for step in commits if all(case["ratio"] for case in step["cases"])][:check]:
            check_again(project, step)


if __name__ == "__main__":
    main()
