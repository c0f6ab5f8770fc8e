"""Results that an earlier opwatch stored must open whole. Never edit a sample: add a folder for a new format."""

import csv
import io
import json
import shutil

import pytest
from chainer_repository import ROOT
from site_files import changes_of

pytestmark = pytest.mark.real


def test_format_1_publishes_exports_and_continues_its_series(workspace):
    shutil.copytree(ROOT / "tests/samples/format-1", workspace.folder / "results")
    rows = list(csv.DictReader(io.StringIO(workspace.run("opwatch", "export"))))
    assert sorted((row["revision"], row["device"], row["status"]) for row in rows) == sorted(
        [
            (revision, *outcome)
            for revision in ("2.0.2", "2.1.0")
            for outcome in (("cpu", "measured"), ("cuda", "skipped"))
        ]
        * 2
    )
    workspace.run("asv", "publish")
    changes = changes_of(workspace.folder / "html/chainer")
    assert [(one["confirmed"], round(1 / one["ratio"])) for one in changes] == [(True, 70), (True, 20)]
    # The work is the same, so today's suite must still give these series the stored versions.
    workspace.run("asv", "run", "v2.1.0^!", "--bench", "just-discover")
    assert list(csv.DictReader(io.StringIO(workspace.run("opwatch", "export")))) == rows


def test_format_1_shards_merge_with_their_reports_points_and_journals(workspace):
    samples = ROOT / "tests/samples/shards-format-1"
    compared = workspace.report("merge", *samples.glob("compare-*.json"), expect=1)
    assert [(case["pass"], case["verdict"]) for case in compared["cases"]] == [
        ("forward", "slower"),
        ("backward", "slower"),
    ]
    (step,) = workspace.report("merge", *samples.glob("hunt-*.json"))["steps"]
    assert (step["commit"], [round(1 / case["ratio"]) for case in step["cases"]]) == ("2.1.0", [69, 18])

    workspace.run("opwatch", "merge", *samples.glob("results-*"))
    names = {case["name"] for case in step["cases"]}
    measured = [{name for name, value in values.items() if value > 0} for values in workspace.stored().values()]
    assert measured == [names, names]
    (journal,) = (workspace.folder / "results").rglob("hunt-*.opwatch")
    assert list(map(set, json.loads(journal.read_text())["comparisons"].values())) == [names, names]


# Release 0.1.0 gave `mine.Scaled.time_forward` this version, whatever the array held.
SCALED = """
    import numpy as np
    from ._harness import SMOKE, Case, Operator
    GAINS = np.full(8, {gain}, "float32")
    class Scaled(Operator):
        cases = [Case((8,), tier=SMOKE)]
        reference = lambda x: x * GAINS
        chainer = lambda F, x: x * GAINS
"""
SCALED_AS_RELEASED = "346d4d5e4c509f9c12099323e735287a9e4b365c231e5e7a0fcb19ac71506c54"


def test_a_released_series_whose_version_now_covers_an_array_goes_on_until_that_is_edited(workspace):
    def measure(release):
        return workspace.run("asv", "run", f"v{release}^!", "--bench", r"Scaled\.time_forward.*cpu")

    def revisions(ended=False):
        table = (line for line in workspace.run("opwatch", "export").splitlines() if line.startswith('"'))
        return [row["revision"] for row in csv.DictReader(table) if row["ended"] == str(ended)]

    workspace.write("mine.py", SCALED.format(gain=2))
    measure("2.0.2")
    (listing,) = workspace.folder.glob("results/*/benchmarks.json")
    entry = json.loads(listing.read_text())["mine.Scaled.time_forward"]
    assert entry["version"] != SCALED_AS_RELEASED
    for path in workspace.folder.glob("results/*/**/*.*"):
        path.write_text(path.read_text().replace(entry["version"], SCALED_AS_RELEASED).replace("check_version", "_"))

    assert " ends" not in measure("2.1.0")
    assert sorted(revisions()) == ["2.0.2", "2.1.0"]
    workspace.write("mine.py", SCALED.format(gain=3))
    assert "The series of mine.Scaled.time_forward ends" in measure("2.1.0")
    assert (revisions(), revisions(ended=True)) == (["2.1.0"], ["2.0.2", "2.1.0"])
