"""What the commands do with cases that run no changed code, in a simulated lab."""

import csv
import json
from dataclasses import replace

from simulation.projects import memory_lab, stepping

from opwatch.asv_compat import safe_files
from opwatch.commands.bisect import bisect
from opwatch.commands.compare import compare
from opwatch.commands.export import export
from opwatch.commands.track import track
from opwatch.model.explanation import Explanation, FunctionTime
from opwatch.model.footprint import CodeChange
from opwatch.model.selection import Selection
from opwatch.report.output import ReportFiles

A, B = NAMES = ("ops.time_a", "ops.time_b")
safe_files.install()


def lab_where_a_slows_at(position, folder, revisions):
    def is_affected(old, new, case):
        return case.name == A and old < position <= new

    return memory_lab(folder, NAMES, stepping({A: {position: 2}}), revisions, is_affected=is_affected)


def test_a_report_counts_unchanged_cases_and_names_the_changed_functions_that_none_runs(tmp_path, capsys):
    lab = lab_where_a_slows_at(1, tmp_path, revisions=2)
    real_compare, change = lab.compare, CodeChange(frozenset({"lib.py:<b>alone"}))
    lab.compare = lambda *arguments: replace(real_compare(*arguments), code_change=change)
    files = ReportFiles(tmp_path / "a.json", tmp_path / "a.md", tmp_path / "a.html")
    assert compare(lab, "r0", "r1", Selection(), 1.03, files) == 1
    report = json.loads(files.json.read_text())
    assert [(case["verdict"], case["basis"]) for case in report["cases"]] == [
        ("slower", "measured"),
        ("same", "unchanged"),
    ]
    assert report["functions_not_run"] == ["lib.py:<b>alone"]
    for text in (capsys.readouterr().out, files.markdown.read_text(), files.html.read_text()):
        assert "1 case measured in full; 1 ran unchanged code" in text
        assert "alone" in text
    assert "<b>" not in files.html.read_text()


def test_a_function_that_only_the_profile_sees_is_not_also_listed_as_not_run(tmp_path):
    lab = lab_where_a_slows_at(1, tmp_path, revisions=2)
    real_compare, change = lab.compare, CodeChange(frozenset({"lib.py:flush", "fast.so:grow", "lib.py:alone"}))
    lab.compare = lambda *arguments: replace(real_compare(*arguments), code_change=change)
    times = {"line": 1, "base_seconds": 1, "head_seconds": 2, "added_seconds": 1, "touched": True}
    seen = (
        FunctionTime(name="flush", file="lib.py", **times),
        FunctionTime(name="grow", file="", library="fast.so", **times),
    )
    lab.explain = lambda *arguments: Explanation(functions=seen)
    files = ReportFiles(tmp_path / "a.json")
    compare(lab, "r0", "r1", Selection(), 1.03, files)
    assert json.loads(files.json.read_text())["functions_not_run"] == ["lib.py:alone"]


def test_track_carries_unchanged_points_over_and_marks_them(tmp_path):
    lab = lab_where_a_slows_at(2, tmp_path, revisions=4)
    assert track(lab, ["r0..r3"], Selection(), 1.03) == 0
    export(lab.project, lab.history, Selection(), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    a, b = ([row for row in rows if row["name"] == name] for name in NAMES)
    assert [row["carried_over"] for row in a] == ["False", "True", "False", "True"]
    assert [row["carried_over"] for row in b] == ["False", "True", "True", "True"]
    assert [round(float(row["value"]) / float(a[0]["value"]), 1) for row in a] == [1, 1, 2, 2]
    assert {round(float(row["value"]) / float(b[0]["value"]), 9) for row in b} == {1}


def test_bisect_blames_the_commit_when_most_halves_are_unchanged(tmp_path):
    lab = lab_where_a_slows_at(37, tmp_path, revisions=100)
    bisect(lab, "r0", "r99", Selection(), 1.03, json_file=tmp_path / "a.json")
    (step,) = json.loads((tmp_path / "a.json").read_text())["steps"]
    assert (step["commit"], [case["name"] for case in step["cases"]]) == ("r37", [A])
