"""Holds a Dask cluster's verdicts on Chainer's commits against a local run's, while its workers are killed.

The scheduler and the two workers are started by Dask's own commands, on loopback. Each has its own folder, home and
virtual environment, with the opwatch of this checkout. It exits with 1 on a miss.
"""

import contextlib
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import psutil
from chainer_repository import ROOT
from kill_targets import survivors
from scratch_project import ScratchProject

from opwatch.builds.uv import InstallRequest, Uv

TAGS = ("v2.0.0", "v3.0.0")
# Between them, a case of these changes by less than 1.15 times, or by about 4 or more.
OPERATORS = ("upsampling_2d", "n_step_lstm", "roi_pooling_2d", "max_pooling_nd")
CASES = (*(f"--op={name}" for name in OPERATORS), "--metric", "time", "--factor", "2")
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_START_SECONDS = 120


class Machine:
    """A folder that stands for one. What runs there shares only pip's settings with this process."""

    def __init__(self, folder: Path, wheel: Path) -> None:
        self.folder, venv = folder, folder / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        uv = Uv(str(venv / "bin/python"), own_cache=wheel.with_name("uv"))
        uv.install(InstallRequest([f"opwatch[dask] @ {wheel.as_uri()}"]))
        self._environ = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "UV_", "PYTHON"))},
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "OPWATCH_WORKER_DIR": str(folder / "work"),
        }
        for settings in (".config/pip", ".pip"):
            if (Path.home() / settings).exists():
                (folder / settings).parent.mkdir(exist_ok=True)
                (folder / settings).symlink_to(Path.home() / settings)

    def start(self, *arguments: str) -> None:
        command = [str(self.folder / "venv/bin/dask"), *arguments, *_LOOPBACK]
        with (self.folder / "log").open("w") as log:
            self._dask = psutil.Popen(command, cwd=self.folder, env=self._environ, stdout=log, stderr=log)

    def wait_for(self, words: str) -> str:
        """Returns the word that follows them in the log."""
        deadline = time.monotonic() + _START_SECONDS
        while not (rest := (log := (self.folder / "log").read_text()).partition(words)[2].split()):
            if time.monotonic() > deadline or self._dask.poll() is not None:
                raise SystemExit(log)
            time.sleep(0.1)
        return rest[0]

    def job_in_progress(self) -> psutil.Process | None:
        """A job that has run for a while with two builds at once, and so is comparing them."""
        with contextlib.suppress(psutil.Error):
            for job in (job for worker in self._dask.children() for job in worker.children()):
                pythons = [one for one in job.children() if one.children()]
                if len(pythons) >= 2:
                    return job
        return None

    def kill_worker(self, job: psutil.Process) -> None:
        """As when it runs out of memory. The nanny starts another."""
        psutil.Process(job.ppid()).kill()

    def kill_all(self, job: psutil.Process | None = None) -> None:
        """As when the power fails."""
        if self._dask.poll() is None:
            for process in (self._dask, *self._dask.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self._dask.wait()


@contextlib.contextmanager
def cluster_in(folder: Path) -> Iterator[tuple[str, list[Machine]]]:
    """Yields its address, and the machines of its workers."""
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    scheduler, *workers = (Machine(folder / name, wheel) for name in ("scheduler", "first", "second"))
    with contextlib.ExitStack() as stack:
        scheduler.start("scheduler", "--port", "0")
        stack.callback(scheduler.kill_all)
        address = scheduler.wait_for("Scheduler at:")
        for worker in workers:
            worker.start("worker", address)
            stack.callback(worker.kill_all)
        for worker in workers:
            worker.wait_for("Registered to:")
        yield address, workers


def compare(project: ScratchProject, *options: str) -> dict[Any, Any]:
    report = project.report("compare", *TAGS, *CASES, *options)
    return {"exit code": report["exit_code"], **{case["name"]: case["verdict"] for case in report["cases"]}}


def track(project: ScratchProject, *options: str) -> dict[Any, Any]:
    """The verdict of each step, and whether each case has a value at each revision."""
    done, _ = project.run("opwatch", "track", *(f"{tag}^!" for tag in TAGS), *CASES, *options)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    rows = csv.DictReader(project.run("opwatch", "export")[0].stdout.splitlines())
    logs = [json.loads(path.read_text()) for path in project.folder.glob("results/*/*/steps-*.opwatch")]
    steps = [step for log in logs for step in log["steps"]]
    return {
        **{(row["revision"], row["name"]): "value" if row["value"] else "gap" for row in rows},
        **{(step["after"], step["commit"], case["name"]): case["verdict"] for step in steps for case in step["cases"]},
    }


def with_kill(run: Callable[[], dict[Any, Any]], victim: Machine, kill: Callable[[psutil.Process], None]) -> Any:
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not (job := victim.job_in_progress()):
            if running.done():
                running.result()
                raise SystemExit("The run ended before the worker could be killed in a comparison.")
            time.sleep(0.05)
        kill(job)
        return running.result()


def agrees(title: str, locally: Callable[[], dict[Any, Any]], on_cluster: Callable[[], dict[Any, Any]]) -> bool:
    started = time.monotonic()
    expected = locally()
    between = time.monotonic()
    found = on_cluster()
    differing = [key for key in {**expected, **found} if expected.get(key) != found.get(key)]
    counts = {kind: list(found.values()).count(kind) for kind in ("slower", "faster", "same", "value", "gap")}
    print(f"{title}: {len(differing)} differ from the local run (target: 0)")
    print("  " + ", ".join(f"{kind}: {count}" for kind, count in counts.items() if count))
    print(f"  {between - started:.0f} s locally, {time.monotonic() - between:.0f} s on the cluster", flush=True)
    for key in differing:
        print(f"  {key}: {expected.get(key)} locally, {found.get(key)} on the cluster")
    return not differing and all([counts["slower"], counts["faster"], not counts["gap"]])


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
def main(repository: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        local, client = (ScratchProject(Path(name, side), repository) for side in ("local", "client"))
        with cluster_in(Path(name)) as (address, (first, second)):
            passed = [
                agrees(
                    title,
                    partial(command, local),
                    partial(with_kill, partial(command, client, "--scheduler", address), victim, kill),
                )
                for title, command, victim, kill in (
                    ("compare, with a worker killed under its nanny", compare, first, first.kill_worker),
                    ("track, with a whole machine killed", track, second, second.kill_all),
                )
            ]
        left = [one for machine in (first, second) for one in survivors("HOME", str(machine.folder))]
        print(f"processes left: {len(left)} (target: 0)", *left, sep="\n  ")
    sys.exit(0 if all(passed) and not left else 1)


if __name__ == "__main__":
    main()
