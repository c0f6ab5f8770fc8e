"""Runs `track` in a simulated lab, and reads back what a user would see."""

import csv
from dataclasses import replace

from simulation.projects import MILLISECOND, entry, suite_of
from site_files import changes_of, data_of

from opwatch.asv_compat import safe_files
from opwatch.commands.export import export
from opwatch.commands.track import track
from opwatch.contract.messages import Status
from opwatch.labs.protocol import open_store
from opwatch.model.measurement import Failure, Measurement
from opwatch.model.selection import Selection
from opwatch.results.benchmark_list import save_suite
from opwatch.results.record import record_measurements
from opwatch.results.revision import SampleOptions

A, B = "ops.time_a", "ops.time_b"
WRONG = Failure(Status.WRONG, "off by one")
safe_files.install()


def run_track(lab, *ranges, factor=1.1, **options):
    return track(lab, ranges, Selection(), factor, **options)


def run_alone(lab, position, milliseconds, **samples):
    """As `asv run` does, on a machine on which each case takes this long."""
    save_suite(lab.project.results_dir, lab.suite)
    times = tuple(milliseconds * MILLISECOND * scale for scale in (0.999, 1, 1.001))
    measurements = [Measurement(case, times, 1) for case in lab.suite.cases]
    record_measurements(open_store(lab).revision(lab.history.commits[position]), measurements, SampleOptions(**samples))


def values_of(*milliseconds):
    """The true values of every case, by revision. A failure stands for itself."""
    values = [one if isinstance(one, Failure) else one * MILLISECOND for one in milliseconds]
    return lambda position, case: values[position]


def checked_by(check_version):
    return entry(A, opwatch={"metric": "time", "check_version": check_version, "cases": [{}]})


def declare(lab, *benchmarks, broken=()):
    lab.suite = replace(suite_of(lab.project.benchmark_dir, *benchmarks), broken=tuple(broken))


def exported(lab, name=A):
    file = lab.project.html_dir.parent.parent / "rows.csv"
    export(lab.project, lab.history, Selection(), file)
    return [row for row in csv.DictReader(file.read_text().splitlines()) if row["name"] == name]


def points(lab, name=A, ended=False):
    """Each revision's value in milliseconds, or its status."""
    rows = [row for row in exported(lab, name) if row["ended"] == str(ended)]
    return [round(float(row["value"]) / MILLISECOND) if row["status"] == "measured" else row["status"] for row in rows]


def site_data(lab, name):
    return data_of(lab.project.html_dir, name)


def site_changes(lab):
    return sorted(
        (one["after"], one["commit"], one["verdict"], one["undone_at"]) for one in changes_of(lab.project.html_dir)
    )


def stored_files(lab):
    return {path: path.read_bytes() for path in lab.project.results_dir.rglob("*") if path.is_file()}
