"""Measures how well opwatch sees inside compiled code. Run nothing else meanwhile."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from chainer_repository import BIN
from planted_compiled import BENCHMARKS, PLANTS, SOURCES, write_sources
from scratch_project import ScratchProject

_SETUP = (
    f"from setuptools import *\nsetup(name='planted', version='1', ext_modules=[Extension('planted', {SOURCES})])\n"
)
# Each is a package, two releases, and a script in the shape of a public report.
_REPORTED = {
    "argsort": (
        "numpy",
        "1.26.4",
        "2.0.0",
        "import numpy\nruns = numpy.arange(100_000) // 100\nfor _ in range(50): runs.argsort()",
    ),
    "conj": (
        "numpy",
        "2.4.5",
        "2.4.6",
        "import numpy\nreals = numpy.ones(100_000)\nfor _ in range(5000): reals.conj()",
    ),
    "linprog": (
        *("scipy", "1.14.1", "1.15.2"),
        "import numpy, scipy.optimize\nweights = numpy.random.rand(21, 600)\n"
        "scipy.optimize.linprog(-weights[0], weights[1:], [40] * 20, bounds=(0, 1))",
    ),
    "conv_transpose1d": (
        *("torch", "2.1.2", "2.4.0"),
        "import torch\ntorch.set_num_threads(1)\nweight = torch.ones(1026, 1, 1024)\n"
        "for length in range(200, 2000, 300): torch.conv_transpose1d(torch.ones(1, 1026, length), weight, stride=256)",
    ),
}
_LARGE_CHANGE = 1.1
_COMPILED_SOURCES = ("*.c", "*.cpp", "*.src")


def git(repository: Path, *arguments: str) -> str:
    command = ["git", "-c", "user.name=planter", "-c", "user.email=planter@example.com", *arguments]
    return subprocess.run(command, cwd=repository, check=True, capture_output=True, text=True).stdout


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def planted() -> None:
    """Ten slowdowns of 10% in C and C++."""
    with tempfile.TemporaryDirectory() as name:
        project = _planted_project(Path(name))
        named = unchanged = 0
        for call, plant in PLANTS.items():
            cases = {
                one["name"].rpartition(".time_")[2]: one for one in project.report("compare", "base", call)["cases"]
            }
            top = project.report("explain", "base", call, "--bench", f"time_{call}$")["functions"][:3]
            named += any(plant.guilty in one["name"] for one in top)
            unchanged += cases[call]["basis"] == "unchanged"
            others = sum(one["basis"] == "unchanged" for other, one in cases.items() if other != call)
            print(
                f"{call}: {cases[call]['verdict']} by {cases[call]['ratio']:.3f}, {others} of {len(cases) - 1} others "
                f"unchanged; {', '.join(one['name'] + '*' * one['touched'] for one in top)}",
                flush=True,
            )
        print(f"in the top three: {named} of {len(PLANTS)}; called unchanged: {unchanged}")


def _planted_project(folder: Path) -> ScratchProject:
    repository = folder / "repository"
    write_sources(repository)
    (repository / "setup.py").write_text(_SETUP)
    (repository / "MANIFEST.in").write_text("include *.h *.hpp\n")
    for command in ("init", "add .", "commit -m base", "tag base"):
        git(repository, *command.split())
    for call, plant in PLANTS.items():
        git(repository, "checkout", "-b", call, "base")
        write_sources(repository, plant)
        git(repository, "commit", "-am", call)
    project = ScratchProject(folder / "project", repository)
    (project.folder / "benchmarks").mkdir()
    (project.folder / "benchmarks/__init__.py").touch()
    (project.folder / "benchmarks/calls.py").write_text(BENCHMARKS)
    config = {"version": 1, "project": "planted", "repo": str(repository), "environment_type": "virtualenv"}
    (project.folder / "asv.conf.json").write_text(json.dumps({**config, "branches": ["base"]}))
    return project


@main.command()
def reported() -> None:
    """What `explain` names for four changes of speed that users have reported. PyTorch takes 10 GB."""
    for name, (package, base, head, code) in _REPORTED.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "work.py").write_text(code)
            command = [str(BIN / "opwatch"), "explain", base, head, "--package", package, "--script", "work.py"]
            subprocess.run([*command, "--json", "report.json"], cwd=folder, check=True, capture_output=True)
            report = json.loads(Path(folder, "report.json").read_text())
        change = sum(one["added_seconds"] for one in report["functions"])
        print(f"{name}, {package} {base} to {head}: ratio {report['case']['ratio']:.3g}")
        for one in sorted(report["functions"], key=lambda one: -one["added_seconds"] / change)[:3]:
            print(
                f"  {one['added_seconds'] / change:.0%} {one['name']} ({one['library']}) from {one['caller']}",
                flush=True,
            )


@main.command()
@click.argument("base", default="2.4.5")
@click.argument("head", default="2.4.6")
def releases(base: str, head: str) -> None:
    """NumPy's standard tier between two releases, with and without --all."""
    with tempfile.TemporaryDirectory() as name:
        _hold_against_all(ScratchProject(Path(name), "releases", "numpy"), [(base, head)])


@main.command()
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("commits", nargs=-1, required=True)
@click.option("--folder", type=click.Path(resolve_path=True, path_type=Path), help="Keep the builds here.")
def commits(repository: Path, commits: Sequence[str], folder: Path | None) -> None:
    """The same for commits of NumPy that edit C, each against its parent."""
    for commit in commits:
        if not git(repository, "diff", "--name-only", f"{commit}^", commit, "--", *_COMPILED_SOURCES):
            raise click.UsageError(f"{commit} edits no C or C++.")
    with tempfile.TemporaryDirectory() as name:
        project = ScratchProject(folder or Path(name), repository, "numpy")
        _hold_against_all(project, [(f"{commit}^", commit) for commit in commits])


def _hold_against_all(project: ScratchProject, pairs: Sequence[tuple[str, str]]) -> None:
    seconds, large, missed = [0.0, 0.0], 0, 0
    for sides in pairs:
        # This builds both sides, and lets the first of them ask the references, so that neither timing has to.
        project.report(
            "compare", *sides, "--all", "--tier", "standard" if sides == pairs[0] else "smoke", "--metric", "memory"
        )
        usual, whole = (_compare_unchecked(project, *sides, *more) for more in ((), ("--all",)))
        changes, found = _large_changes(whole), _changes(usual)
        measured = sum(one["basis"] == "measured" for one in usual["cases"] if one["rounds"])
        print(
            f"{sides[1]}: {usual['wall_seconds']:.0f} s against {whole['wall_seconds']:.0f} s, {measured} of "
            f"{sum(bool(one['rounds']) for one in usual['cases'])} measured in full; {len(changes & found)} of "
            f"{len(changes)} large changes found; {len(found)} and {len(_changes(whole))} changes in all",
            usual["why_all_were_measured"] or "",
            *sorted(changes - found),
            flush=True,
        )
        seconds = [seconds[0] + usual["wall_seconds"], seconds[1] + whole["wall_seconds"]]
        large, missed = large + len(changes), missed + len(changes - found)
    print(f"{seconds[0] / seconds[1]:.2f} of the time of --all; missed {missed} of {large} changes over 10%")


def _compare_unchecked(project: ScratchProject, *arguments: str) -> dict[str, Any]:
    for passed_checks in project.folder.glob("env/builds/*/checked/*"):
        shutil.rmtree(passed_checks) if passed_checks.is_dir() else passed_checks.unlink()
    return project.report("compare", *arguments, "--tier", "standard")


def _changes(report: dict[str, Any]) -> set[str]:
    return {one["name"] for one in report["cases"] if one["verdict"] in ("slower", "faster")}


def _large_changes(report: dict[str, Any]) -> set[str]:
    large = (one for one in report["cases"] if not one["ratio"] or max(one["ratio"], 1 / one["ratio"]) > _LARGE_CHANGE)
    return _changes(report) & {one["name"] for one in large}


if __name__ == "__main__":
    main()
