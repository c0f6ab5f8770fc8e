"""Whole commands, from measuring to the site, on a simulated history whose right answers are known."""

import csv
import json

import pytest
from simulation.projects import MILLISECOND, memory_lab, stepping
from site_files import changes_of

from opwatch.asv_compat import safe_files
from opwatch.commands.bisect import bisect
from opwatch.commands.calibrate import calibrate
from opwatch.commands.compare import compare
from opwatch.commands.export import export
from opwatch.commands.hunt import hunt
from opwatch.commands.merge import merge_reports
from opwatch.commands.track import track
from opwatch.contract.messages import Status
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.model.shards import Shard
from opwatch.report.output import ReportFiles

A, B, C = NAMES = ("ops.time_a", "ops.time_b", "ops.time_c")
EVERYTHING = Selection()
safe_files.install()


def read(path):
    return json.loads(path.read_text())


def verdicts(report):
    return {case["name"]: case["verdict"] for case in report["cases"]}


def steps_in(report):
    return [(step["kind"], step["commit"], [case["name"] for case in step["cases"]]) for step in report["steps"]]


def test_compare_reports_each_verdict_in_every_form(tmp_path, capsys):
    lab = memory_lab(tmp_path, NAMES, stepping({A: {1: 1.05}, B: {1: 0.5}}))
    files = ReportFiles(tmp_path / "a.json", tmp_path / "a.md", tmp_path / "a.html")
    assert compare(lab, "r0", "r1", EVERYTHING, 1.03, files) == 1
    assert verdicts(read(files.json)) == {A: "slower", B: "faster", C: "same"}
    for text in (capsys.readouterr().out, files.markdown.read_text(), files.html.read_text()):
        assert "1 slower, 1 faster, 1 same" in text
        assert "opwatch compare r0 r1" in text


def test_a_failure_stays_text_in_the_page(tmp_path):
    failure = Failure(Status.FAILED, "<script>alert(1)</script>")
    lab = memory_lab(tmp_path, [A], lambda position, case: failure if position else MILLISECOND)
    assert compare(lab, "r0", "r1", EVERYTHING, 1.03, ReportFiles(html=tmp_path / "a.html")) == 3
    page = (tmp_path / "a.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page


def test_shards_merge_into_the_verdicts_of_one_run(tmp_path):
    lab = memory_lab(tmp_path, NAMES, stepping({B: {1: 2}}))
    parts = [tmp_path / f"{index}.json" for index in (1, 2)]
    for index, path in enumerate(parts, 1):
        compare(lab, "r0", "r1", EVERYTHING, 1.03, ReportFiles(path), shard=Shard(index, 2))
    assert merge_reports(parts, ReportFiles(tmp_path / "all.json")) == 1
    assert verdicts(read(tmp_path / "all.json")) == {A: "same", B: "slower", C: "same"}


def test_bisect_names_each_commit_and_steps_around_those_that_do_not_build(tmp_path):
    lab = memory_lab(tmp_path, NAMES, stepping({A: {20: 3}, B: {71: 1.2}}), revisions=100, unbuildable={49, 50})
    bisect(lab, "r0", "r99", EVERYTHING, 1.03, json_file=tmp_path / "a.json")
    assert steps_in(read(tmp_path / "a.json")) == [("commit", "r20", [A]), ("commit", "r71", [B])]


def test_hunt_sees_an_undone_change_and_resumes_without_measuring(tmp_path):
    lab = memory_lab(tmp_path, NAMES, stepping({A: {20: 3, 60: 1 / 2.9}}), revisions=100)
    hunt(lab, "r0..r99", EVERYTHING, 1.03, json_file=tmp_path / "first.json")
    first, seconds = read(tmp_path / "first.json"), lab.now()
    assert steps_in(first) == [("commit", "r20", [A]), ("commit", "r60", [A])]
    assert first["steps"][0]["cases"][0]["undone_by"] == "r60"
    hunt(lab, "r0..r99", EVERYTHING, 1.03, json_file=tmp_path / "again.json")
    assert (read(tmp_path / "again.json")["steps"], lab.now()) == (first["steps"], seconds)


def test_track_stores_what_export_and_the_site_show(tmp_path):
    lab = memory_lab(tmp_path, NAMES, stepping({C: {2: 2}}), revisions=4)
    assert track(lab, ["r0..r3"], EVERYTHING, 1.03) == 0
    export(lab.project, lab.history, EVERYTHING, tmp_path / "a.csv")
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    values = [float(row["value"]) / MILLISECOND for row in rows if row["name"] == C]
    assert values == pytest.approx([1, 1, 2, 2], rel=0.02)
    (change,) = changes_of(lab.project.html_dir)
    assert (change["name"], change["commit"], change["confirmed"]) == (C, 2, True)


def test_calibrate_stops_at_the_first_factor_that_does_not_hold(tmp_path):
    lab = memory_lab(tmp_path, NAMES, stepping({}))
    calibrate(lab, "r0", EVERYTHING, [1.0001, 1.1, 1.0002], runs=2, json_file=tmp_path / "a.json")
    report = read(tmp_path / "a.json")
    assert (report["factor"], [trial["holds"] for trial in report["trials"]]) == (1.1, [True, False])
