"""Audits Chainer's whole history with `hunt`, and checks its largest findings again. Run nothing else meanwhile."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import click
from scratch_project import ScratchProject

OPTIONS = ("--tier", "standard", "--factor", "1.2")


def check_again(project: ScratchProject, step: dict[str, Any]) -> None:
    """Compare the step's commit with its parent, as a pull request. Footprints must not call its cases unchanged."""
    found = {case["name"]: case for case in step["cases"]}
    patterns = [word for name in found for word in ("--bench", f"^{re.escape(name)}$")]
    cases = project.report("compare", step["after"], step["commit"], *OPTIONS, *patterns)["cases"]
    agreeing = sum(case["verdict"] == found[case["name"]]["verdict"] for case in cases)
    unchanged = sum(case["basis"] == "unchanged" for case in cases)
    print(f"{step['commit'][:10]} {step['subject']}: {agreeing} of {len(cases)} agree, {unchanged} called unchanged")
    for case in cases:
        if case["name"] in list(found)[:3]:
            print(f"    {case['name']}: hunt {found[case['name']]['ratio']}, compare {case['ratio']}", flush=True)


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--range", "range_spec", default="v2.0.0..master")
@click.option("--check", default=20, help="How many of the largest steps to check again.")
@click.option("--keep", type=click.Path(resolve_path=True, path_type=Path), help="A folder to keep the project in.")
def main(repository: Path, range_spec: str, check: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        project = ScratchProject(keep or Path(name), repository)
        report = project.report("hunt", range_spec, *OPTIONS)
        (project.folder / "report.json").rename(project.folder / "hunt.json")
        kinds = dict(Counter(step["kind"] for step in report["steps"]))
        print(f"{report['wall_seconds'] / 60:.1f} minutes, {report['builds']} builds, exit {report['exit_code']}")
        print(f"finished: {report['finished']}; steps: {kinds}; undecided: {len(report['undecided'])}", flush=True)
        commits = [step for step in report["steps"] if step["kind"] == "commit"]
        for step in [step for step in commits if all(case["ratio"] for case in step["cases"])][:check]:
            check_again(project, step)


if __name__ == "__main__":
    main()
