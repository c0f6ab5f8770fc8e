"""Measures publishing and the front page on made-up results. Run nothing else meanwhile."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from browser import chromium, serving
from chainer_repository import Repository
from scratch_project import ScratchProject

CASES_FOR_EACH = 10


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


def measure_front_page(site: Path) -> None:
    seconds = []
    with serving(site) as address, chromium() as browser:
        for _ in range(5):
            page = browser.new_context().new_page()
            started = time.monotonic()
            page.goto(address)
            page.wait_for_selector("tr.change")
            seconds.append(time.monotonic() - started)
        loaded = page.evaluate("performance.getEntries().reduce((sum, one) => sum + (one.transferSize ?? 0), 0)")
    print(f"  front page: median {statistics.median(seconds):.2f} s, {loaded / 1e3:.0f} kB uncompressed", flush=True)


@click.command(help=__doc__)
@click.option("--series", "sizes", type=int, multiple=True, default=(200, 2000), help="Repeatable.")
@click.option("--revisions", default=300)
def main(sizes: tuple[int, ...], revisions: int) -> None:
    for series in sizes:
        with tempfile.TemporaryDirectory() as name:
            repository, commits = make_history(Path(name), revisions)
            project = ScratchProject(Path(name, "project"), repository)
            project.configure(history="made-up")
            make_results(project.folder / "results/made-up", commits, series)
            done, seconds = project.run("asv", "publish")
            ours = float(re.findall(r"dashboard in ([\d.]+) s", done.stdout)[0])
            print(
                f"{series} series by {revisions} revisions: asv {seconds - ours:.1f} s, the dashboard {ours:.1f} s more"
            )
            measure_front_page(project.folder / "html/made-up")


if __name__ == "__main__":
    main()
