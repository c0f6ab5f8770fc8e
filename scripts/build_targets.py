"""Measures the figures of docs/figures.md, on a clone of NumPy. It needs compilers, pkg-config and ccache."""

import contextlib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from asv.config import Config

from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.builds.histories.git import GitHistory
from opwatch.project.project import Project

_OPWATCH = [sys.executable, "-m", "opwatch"]
_WORK = ["--setup", "import numpy as np; x = np.ones(100_000)", "--stmt", "np.trim_zeros(x)", "--factor", "2"]
_DESCRIBE_BUILD = """\
import numpy as np
assert np.linalg.inv(2 * np.eye(99)).trace() == 49.5
print(np.version.git_revision, np.show_config("dicts")["Build Dependencies"]["blas"]["name"])
"""
_RELEASES = ("2.1.0", "2.2.1")
_NEIGHBOURS_OF = "v2.1.3..v2.2.0"
_TARGET_SHARE = 1 / 5
# The search makes a dozen builds that lie far apart, and the change is large enough to show in unoptimised ones.
_QUICK_BUILDS = "-Ddisable-optimization=true -Doptimization=0"


@dataclass
class _Cost:
    wall: float = 0.0
    cpu: float = 0.0

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} CPU s"


@contextlib.contextmanager
def _timed() -> Iterator[_Cost]:
    def cpu() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    cost, began, used = _Cost(), time.monotonic(), cpu()
    yield cost
    cost.wall, cost.cpu = time.monotonic() - began, cpu() - used


def _neighbours(clone: Path, folder: Path, count: int) -> bool:
    """Build the commit in the middle of the range from nothing, and then those that follow it."""
    shutil.rmtree(folder, ignore_errors=True)
    os.environ["CCACHE_DIR"] = str(folder / "ccache")
    folders = {key: str(folder / key) for key in ("env_dir", "results_dir", "html_dir", "benchmark_dir")}
    config = {"project": "numpy", "repo": str(clone), "install_timeout": 7200, "opwatch": {"framework": "numpy"}}
    project = Project(Config.from_json(config | folders))
    history, environment = open_history(project), open_environments(project)[0]
    commits = history.in_range(_NEIGHBOURS_OF)[::-1]
    # Making the environment and fetching the submodules would only flatter the neighbours.
    environment.bare_build()
    GitHistory(str(clone), project.mirrors_dir / project.history_name).files(commits[len(commits) // 2])
    costs = []
    for commit in commits[len(commits) // 2 :][: count + 1]:
        with _timed() as cost:
            build = environment.build(history, commit)
        costs.append(cost)
        reported = subprocess.check_output(
            [build.python, "-c", _DESCRIBE_BUILD], env=build.environ(), text=True
        ).split()
        if reported != [commit, "scipy-openblas"]:
            raise click.ClickException(f"The build of {commit} reports {reported}.")
        click.echo(f"{commit[:8]}: {cost}")
    first, *others = costs
    median = _Cost(statistics.median(one.wall for one in others), statistics.median(one.cpu for one in others))
    click.echo(
        f"first build: {first}; median of {len(others)} neighbours: {median}; "
        f"share: {median.wall / first.wall:.1%} of the time, {median.cpu / first.cpu:.1%} of the CPU time; "
        f"slowest neighbour: {max(one.wall for one in others):.1f} s"
    )
    return median.wall <= _TARGET_SHARE * first.wall


def _only_step(folder: Path, *arguments: str) -> dict[str, Any]:
    report = folder / "report.json"
    environ = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "CCACHE_DIR": str(folder / "ccache")}
    with _timed() as cost:
        subprocess.run([*_OPWATCH, "bisect", *arguments, *_WORK, "--json", report], cwd=folder, env=environ)
    steps = json.loads(report.read_text())["steps"]
    click.echo(f"bisect {' '.join(arguments[:2])}: {cost}")
    if len(steps) != 1:
        raise click.ClickException(f"It found {len(steps)} steps, and not one.")
    return dict(steps[0])


def _bisect(clone: Path, folder: Path) -> bool:
    """Find the release that slowed trim_zeros and then the commit, which must be one that edits that function."""
    folder.mkdir(parents=True, exist_ok=True)
    step = _only_step(folder, *_RELEASES)
    step = _only_step(folder, f"v{step['after']}", f"v{step['commit']}", "--repo", str(clone))
    old, new = step["after"], step["commit"]

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", clone, *arguments], text=True).strip()

    click.echo(f"named: {git('log', '-1', '--format=%h %s', new)}")
    return git("rev-parse", f"{new}^") == old and "def trim_zeros" in git("diff", old, new, "--", "numpy/lib")


@click.command()
@click.argument("clone", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--only", type=click.Choice(["neighbours", "bisect"]))
@click.option("--count", default=15, show_default=True, help="How many neighbouring commits to build.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the search's builds here for the next run. The neighbours always start from nothing.",
)
@click.option("--optimised", is_flag=True, help="Search with the default builds, as the neighbours have. It is slower.")
def main(clone: Path, only: str | None, count: int, folder: Path | None, optimised: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        held = {}
        if only != "bisect":
            held["the median neighbour builds in a fifth of the time"] = _neighbours(
                clone, folder / "neighbours", count
            )
        if only != "neighbours":
            os.environ |= {} if optimised else {"OPWATCH_MESON_ARGS": _QUICK_BUILDS}
            held["bisect names the commit"] = _bisect(clone, folder / "search")
    for target, holds in held.items():
        click.echo(f"{target}: {'yes' if holds else 'NO'}")
    sys.exit(0 if all(held.values()) else 1)


if __name__ == "__main__":
    main()
