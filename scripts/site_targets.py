"""Measures publishing and each view on made-up results. Run nothing else meanwhile."""

import json
import os
import re
import statistics
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from browser import chromium, serving
from chainer_repository import Repository
from scratch_project import ScratchProject

CASES_FOR_EACH = 10
# By the page's own clock, since Playwright looks for an element only every half second. Nothing is compressed.
_WHEN_DRAWN = """async () => {
  const isDrawn = () => document.querySelector("main h1") && !document.querySelector(".item:first-child .chart:empty");
  do await new Promise(requestAnimationFrame); while (!isDrawn());
  await new Promise(requestAnimationFrame);
  return [performance.now(), performance.getEntries().reduce((sum, one) => sum + (one.transferSize ?? 0), 0)];
}"""


def make_history(folder: Path, revisions: int) -> tuple[Path, list[str]]:
    (folder / "empty").mkdir()
    repository = Repository(folder / "repository", folder / "empty")
    commit = "commit refs/heads/trunk\ncommitter T <t@example.invalid> {0} +0000\ndata <<END\nCommit {0}\nEND\n"
    script = [commit.format(2 * 10**9 + number) for number in range(revisions - 1)]
    script.insert(1, f"from {repository.first}\n")
    subprocess.run(["git", "fast-import", "--quiet"], input="".join(script).encode(), cwd=repository.folder, check=True)
    return repository.folder, repository.git("rev-list", "--reverse", "trunk").split()


def make_results(folder: Path, commits: list[str], series: int) -> None:
    """Noise of 2%, and a step in one series of three."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((series, 1)) < 1 / 3, rng.lognormal(0, 0.5, (series, 1)), 1)
    later = np.arange(len(commits)) >= rng.integers(1, len(commits), (series, 1))
    values = rng.lognormal(-8, 1, (series, 1)) * np.where(later, steps, 1) * rng.lognormal(0, 0.02, later.shape)
    params = [[f"'{size}x{size}'" for size in range(CASES_FOR_EACH)], ["'cpu'"]]
    cases = [
        {"device": "cpu", "work": work.strip("'"), "layout": "contiguous", "dtype": "float32"} for work in params[0]
    ]
    benchmarks = {}
    for number in range(series // CASES_FOR_EACH):
        direction = ("forward", "backward")[number % 2]
        name = f"family{number // 20}.Operator{number // 2}.time_{direction}"
        facts = {"operator": f"operator{number // 2}", "pass": direction, "metric": "time", "cases": cases}
        shared = {
            "params": params,
            "param_names": ["case", "device"],
            "type": "time",
            "unit": "seconds",
            "version": "1",
        }
        benchmarks[name] = {"name": name, "opwatch": facts, **shared}
    (folder / "machine").mkdir(parents=True)
    (folder / "benchmarks.json").write_text(json.dumps({**benchmarks, "version": 2}))
    (folder / "machine" / "machine.json").write_text(json.dumps({"machine": "machine", "version": 1}))
    for commit, column in zip(commits, values.T, strict=True):
        rows = zip(benchmarks, column.reshape(-1, CASES_FOR_EACH), strict=True)
        stored = {
            "commit_hash": commit,
            "env_name": "env",
            "date": 0,
            "params": {"machine": "machine"},
            "python": "3",
            "requirements": {},
            "result_columns": ["result", "params", "version", "started_at", "stats_q_25", "stats_q_75"],
            "results": {
                name: [v.tolist(), params, "1", 0, (0.97 * v).tolist(), (1.03 * v).tolist()] for name, v in rows
            },
            "version": 2,
        }
        (folder / "machine" / f"{commit[:8]}-env.json").write_text(json.dumps(stored))


def measure_publishing(project: ScratchProject, label: str) -> float:
    """Returns the wall time."""
    before = os.times()
    done, seconds = project.run("asv", "publish")
    after = os.times()
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    ours = float(re.findall(r"dashboard in ([\d.]+) s", done.stdout)[0])
    print(f"  {label}: {seconds:.1f} s ({cpu:.1f} s of CPU), of which the dashboard is {ours:.1f} s", flush=True)
    return seconds


def measure_views(site: Path) -> None:
    """Each from an empty cache, until it is drawn."""
    with serving(site) as address, chromium() as browser:
        for view in ("", "#changes?show=open", "#overview", "#operator", "#compare", "#versus"):
            seconds = []
            for _ in range(5):
                with browser.new_context() as context:
                    page = context.new_page()
                    page.goto(f"{address}/{view}", wait_until="commit")
                    milliseconds, size = page.evaluate(_WHEN_DRAWN)
                    seconds.append(milliseconds / 1000)
            print(
                f"  {view or 'front page'}: median {statistics.median(seconds):.2f} s, {size / 1e3:.0f} kB", flush=True
            )


@click.command(help=__doc__)
@click.option("--series", "sizes", type=int, multiple=True, default=(200, 2000), help="Repeatable.")
@click.option("--revisions", default=300)
def main(sizes: tuple[int, ...], revisions: int) -> None:
    first_seconds = {}
    for series in sizes:
        with tempfile.TemporaryDirectory() as name:
            repository, commits = make_history(Path(name), revisions + 1)
            project = ScratchProject(Path(name, "project"), repository)
            project.configure(history="made-up")
            make_results(project.folder / "results/made-up", commits, series)
            newest = project.folder / f"results/made-up/machine/{commits[-1][:8]}-env.json"
            held_back = newest.rename(Path(name, newest.name))
            print(f"{series} series by {revisions} revisions")
            first_seconds[series] = measure_publishing(project, "first publish")
            held_back.rename(newest)
            measure_publishing(project, "again, with one new revision")
            measure_views(project.folder / "html/made-up")
    for small, large in pairwise(sorted(first_seconds)):
        ratio = first_seconds[large] / first_seconds[small]
        print(f"From {small} to {large} series, the first publish takes {ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
