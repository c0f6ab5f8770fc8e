"""Runs generated asv projects through stock asv and through opwatch, and lists what only stock asv fails.

Exits with 1 if there is such a case. Stock asv runs without the plugin.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chainer_repository import BIN, Repository
from planted_projects import KINDS, MODES, Planted, generate, has_matrix, library_source
from tabulate import tabulate

FACTOR = ("--factor", "1.5")
# What the CI scripts of several projects search the output of `asv continuous` for.
GATE = re.compile("Traceback |failed|PERFORMANCE DECREASED")
_INSTALL = "python -c \"import shutil, sysconfig; shutil.copy('library.py', sysconfig.get_path('purelib'))\""


@dataclass(frozen=True)
class Row:
    """A benchmark module, and the values of the matrix's variable under which each engine fails it."""

    planted: Planted
    stock: frozenset[str]
    ours: frozenset[str]

    @property
    def is_missed(self) -> bool:
        return self.planted.is_worse and not self.stock <= self.ours

    @property
    def is_false_alarm(self) -> bool:
        return not self.planted.is_worse and bool(self.ours)


@dataclass(frozen=True)
class Differential:
    """How the two engines judged one project."""

    rows: list[Row]
    # How the exit code or the output of our `asv continuous` would have let a CI script pass.
    gate_faults: list[str]


class GeneratedProject:
    def __init__(self, folder: Path, env_dir: Path, planted: Sequence[Planted], **own_config: object) -> None:
        self._folder = folder
        self._kinds = {one.kind for one in planted}
        for name in ("source", "benchmarks"):
            (folder / name).mkdir(parents=True)
        (folder / "benchmarks/__init__.py").touch()
        for one in planted:
            (folder / f"benchmarks/{one.kind}.py").write_text(one.module)
        (folder / "source/library.py").write_text(library_source(planted, at_head=False))
        repository = Repository(folder / "repository", folder / "source")
        (repository.folder / "library.py").write_text(library_source(planted, at_head=True))
        self._commits = repository.first, repository.commit("Plant the changes")
        config: dict[str, Any] = {
            "version": 1,
            "project": "library",
            "repo": "repository",
            "branches": ["trunk"],
            "environment_type": "virtualenv",
            "env_dir": str(env_dir),
            "build_command": [],
            "install_command": [_INSTALL],
            "uninstall_command": [],
            "matrix": {
                "req": {"pympler": []} if any("def mem_" in one.module for one in planted) else {},
                "env_nobuild": {"MODE": MODES if has_matrix(planted) else MODES[:1]},
            },
            **own_config,
        }
        (folder / "stock.json").write_text(json.dumps({**config, "results_dir": "stock-results"}))
        plugins = [*config.get("plugins", []), ".opwatch.plugin"]
        (folder / "ours.json").write_text(json.dumps({**config, "plugins": plugins}))

    def failed_by_stock(self) -> set[tuple[str, str]]:
        """Pairs of a module and a mode. `asv continuous` prints no table after a failure, so `asv compare` is read."""
        self._run("asv", "machine", "--yes", "--config", "stock.json")
        ran = self._run("asv", "continuous", *self._commits, *FACTOR, "--config", "stock.json")
        table = self._run("asv", "compare", *self._commits, *FACTOR, "--config", "stock.json")
        if table.returncode:
            raise SystemExit(f"Stock asv measured nothing:\n{ran.stdout}{ran.stderr}{table.stdout}{table.stderr}")
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.stdout.splitlines()]
        cases = [(row[-1].partition(".")[0], row) for row in rows if row]
        if unseen := self._kinds - {kind for kind, _ in cases}:
            raise SystemExit(f"Stock asv found no benchmark in {', '.join(sorted(unseen))}:\n{ran.stdout}")
        return {(kind, _mode_in(row[-1])) for kind, row in cases if row[0] == "+" or row[2] == "failed"}

    def failed_by_us(self) -> set[tuple[str, str]]:
        done = self._run("opwatch", "compare", *self._commits, *FACTOR, "--config", "ours.json", "--json", "out.json")
        if not (self._folder / "out.json").exists():
            raise SystemExit(f"opwatch measured nothing:\n{done.stdout}{done.stderr}")
        return {
            (case["name"].partition(".")[0], _mode_in(case["environment"]))
            for case in json.loads((self._folder / "out.json").read_text())["cases"]
            if case["verdict"] in ("slower", "broken") or case["incomplete"]
        }

    def gate_fault(self, one: Planted) -> str | None:
        """Runs our `asv continuous` on this module alone, so that no other change can fail the run for it."""
        done = self._run("asv", "continuous", *self._commits, *FACTOR, "--config", "ours.json", "-b", rf"^{one.kind}\.")
        if one.fails:
            is_red = done.returncode in (2, 3) and bool(GATE.search(done.stdout))
        else:
            is_red = done.returncode == 1 and "PERFORMANCE DECREASED" in done.stdout
        return None if is_red else f"{one.kind}: exit code {done.returncode}, after\n{done.stdout}{done.stderr}"

    def _run(self, program: str, *args: str) -> subprocess.CompletedProcess[str]:
        # asv describes the machine in the home folder, and the user's own description must stay as it is.
        environ = {**os.environ, "HOME": str(self._folder)}
        return subprocess.run(
            [BIN / program, *args],
            cwd=self._folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


def _mode_in(text: str) -> str:
    """Stock asv names the environment only if there are several."""
    return match[1] if (match := re.search(r"-MODE(\w)", text)) else MODES[0]


def run_both(folder: Path, env_dir: Path, planted: Sequence[Planted], **own_config: object) -> Differential:
    """`own_config` has further keys for both engines' configs."""
    project = GeneratedProject(folder, env_dir, planted, **own_config)
    stock, ours = project.failed_by_stock(), project.failed_by_us()
    rows = [
        Row(one, *(frozenset(mode for kind, mode in failed if kind == one.kind) for failed in (stock, ours)))
        for one in planted
    ]
    # One change of a value and one failure, since stock asv ends differently for the two.
    gated = {row.planted.fails: row.planted for row in rows if row.stock and row.planted.is_worse}
    return Differential(rows, [fault for one in gated.values() if (fault := project.gate_fault(one))])


def _cells(row: Row) -> list[str]:
    change = f"{row.planted.base} to {row.planted.head}" if row.planted.is_worse else "none"
    remark = "MISSED" if row.is_missed else "false alarm" if row.is_false_alarm else ""
    return [row.planted.kind, change, " ".join(sorted(row.stock)), " ".join(sorted(row.ours)), remark]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(8))
    parser.add_argument("--size", type=int, default=8, help="benchmark modules in each project")
    parser.add_argument("--kind", action="append", choices=KINDS, default=[], help="use only this kind; repeatable")
    args = parser.parse_args()
    rows: list[Row] = []
    gate_faults: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        for position, seed in enumerate(args.seeds):
            found = run_both(Path(scratch, str(position)), Path(scratch, "env"), generate(seed, args.size, args.kind))
            headers = [f"seed {seed}", "planted", "stock fails in", "we fail in", ""]
            print(tabulate(map(_cells, found.rows), headers), *found.gate_faults, "", sep="\n", flush=True)
            rows += found.rows
            gate_faults += found.gate_faults
    worse = [row for row in rows if row.planted.is_worse]
    missed = sum(row.is_missed for row in rows)
    print(
        f"Of {len(worse)} planted changes, stock asv failed {sum(bool(row.stock) for row in worse)} and opwatch "
        f"{sum(bool(row.ours) for row in worse)}. Missed: {missed}. Green gates: {len(gate_faults)}. "
        f"False alarms: {sum(row.is_false_alarm for row in rows)} of {len(rows) - len(worse)}."
    )
    return 1 if missed or gate_faults else 0


if __name__ == "__main__":
    sys.exit(main())
