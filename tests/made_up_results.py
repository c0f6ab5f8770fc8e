"""Writes result files as asv and opwatch store them, for histories that would take too long to measure."""

import csv
import json
import math

from simulation.projects import entry, memory_lab

from opwatch.commands.export import export
from opwatch.commands.publish import publish
from opwatch.model.selection import Selection

# In place of a value. None stands for a revision that was not tried.
FAILED, SKIPPED, UNBUILT, OLD_VERSION = "failed", "skipped", "unbuilt", "old version"
USUAL = ("one", "py-threads1")


def operator(name, module="ops", **facts):
    case = {"work": "64x64", "dtype": "float32", "layout": "contiguous", **facts.pop("case", {})}
    own = {"operator": name, "pass": "forward", "metric": "time", "cases": [case], **facts}
    return entry(f"{module}.{name.title()}{facts.get('implementation') or ''}.time_forward", opwatch=own)


class MadeUp:
    def __init__(self, folder, benchmarks, revisions):
        self.lab = memory_lab(folder, benchmarks, None, revisions)
        self.project, self.site, self.folder = self.lab.project, self.lab.project.html_dir, folder
        self.names = [one["name"] for one in benchmarks]
        self.commits = [self.lab.history.resolve(f"r{number}") for number in range(revisions)]
        self.project.results_dir.mkdir(parents=True)
        listed = {one["name"]: one for one in benchmarks}
        (self.project.results_dir / "benchmarks.json").write_text(json.dumps({**listed, "version": 2}))

    def store(self, *series, setup=USUAL):
        """One list of milliseconds for each benchmark."""
        machine, environment = setup
        folder = self.project.results_dir / machine
        folder.mkdir(exist_ok=True)
        (folder / "machine.json").write_text(json.dumps({"machine": machine, "version": 1}))
        for at, commit in enumerate(self.commits):
            points = {name: one[at] for name, one in zip(self.names, series, strict=False) if at < len(one) and one[at]}
            if not points:
                continue
            path = folder / f"{commit[:8]}-{environment}.json"
            stored = {"commit_hash": commit, "env_name": environment, "date": 0, "python": "3", "version": 2}
            stored |= {"params": {"machine": machine}, "requirements": {}, "env_vars": {"threads": environment[-1]}}
            stored["result_columns"] = ["result", "params", "version", "started_at", "stats_q_25", "stats_q_75"]
            path.write_text(json.dumps({**stored, "results": {name: _row(one) for name, one in points.items()}}))
            notes = {
                name: {"status": one, "reason": f"it {one}", "version": "1"}
                for name, one in points.items()
                if one in (FAILED, SKIPPED, UNBUILT)
            }
            path.with_suffix(".opwatch").write_text(json.dumps({"format": 1, "context": {}, "cases": notes}))
        return self

    def publish(self):
        publish(self.project, self.lab.history)
        return self

    def exported(self):
        export(self.project, self.lab.history, Selection(tier=None), self.folder / "rows.csv")
        return list(csv.DictReader((self.folder / "rows.csv").read_text().splitlines()))


def _row(point):
    if point == OLD_VERSION:
        return [[1.0], [], "0", 0]
    if isinstance(point, str):
        return [[math.nan if point == SKIPPED else None], [], "1", 0]
    return [[point / 1000], [], "1", 0, [point / 1010], [point / 990]]
