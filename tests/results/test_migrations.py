"""Files of format 1, as earlier releases wrote them, open unchanged, and are converted by the first run that stores.

samples/derived-format-1 is what the last release of that format stored for `asv run --record-samples` on 2.0.2, where
time_hour had a slow hour, and on 2.1.0; then `opwatch track`; then `asv continuous` of time_steady from 2.1.0 to 3.0.0.
"""

import json
import shutil

import pytest
from chainer_repository import ROOT
from simulation.projects import memory_lab
from tracking import exported, stored_files

from opwatch.commands.publish import publish
from opwatch.labs.protocol import open_store
from opwatch.results.benchmark_list import load_suite
from opwatch.results.merge import merge_results

# In the order of the releases 2.0.2, 2.1.0 and 3.0.0.
COMMITS = ("a7a8f2dd", "1434cbfe", "bb687feb")
MEASURED, PAIRED = "measured", "paired"
SOURCES = {
    "tests/samples/derived-format-1": {
        "plain.time_hour": [MEASURED, PAIRED],
        "plain.time_step": [MEASURED, PAIRED],
        "plain.time_steady": [MEASURED, MEASURED, PAIRED],
        "plain.track_digits": [MEASURED, MEASURED],
    },
    "tests/samples/format-1": {"upsampling.Upsampling2D.time_forward('4x32x16x16', 'cpu')": [PAIRED, PAIRED]},
    "tests/released/samples/project/results": {
        "mine.GatedTanh.time_forward('64x256', 'cpu')": [MEASURED, MEASURED],
        "mine.GatedTanh.track_forward_memory('64x256', 'cpu')": [MEASURED, MEASURED],
    },
}


def lab_with(folder, sample):
    """The sample's releases stand as the simulated history's revisions. No byte of a value or a note changes."""
    lab = memory_lab(folder, [], None, revisions=3)
    shutil.copytree(ROOT / sample / "chainer", lab.project.results_dir)
    for short, commit in zip(COMMITS, lab.history.commits, strict=True):
        for path in list(lab.project.results_dir.glob(f"*/{short}-*")):
            if path.suffix == ".json":
                path.write_text(json.dumps(json.loads(path.read_text()) | {"commit_hash": commit}))
            path.rename(path.with_name(path.name.replace(short, commit[:8])))
    lab.suite = load_suite(lab.project.results_dir)
    return lab


def formats(lab):
    return {json.loads(path.read_text())["format"] for path in lab.project.results_dir.glob("*/????????-*.opwatch")}


@pytest.mark.parametrize("sample", SOURCES)
def test_a_value_that_may_be_derived_is_kept_and_not_called_measured(tmp_path, sample):
    def rows(lab):
        return {name: exported(lab, name) for name in SOURCES[sample]}

    lab = lab_with(tmp_path / "old", sample)
    files, as_read = stored_files(lab), rows(lab)
    assert {name: [row["value_from"] for row in own] for name, own in as_read.items()} == SOURCES[sample]
    for row in (row for own in as_read.values() for row in own):
        assert row["measured"] == (row["value"] if row["value_from"] == MEASURED else "")
        assert float(row["value"]) == 0 or row["value"].removesuffix(".0").encode() in b"".join(files.values())
    publish(lab.project, lab.history)
    other = memory_lab(tmp_path / "other", [], None, revisions=3)
    merge_results(other.project, [lab.project.results_dir])
    assert (stored_files(lab), formats(lab), rows(other)) == (files, {1}, as_read)

    open_store(lab).step_log()
    converted = stored_files(lab)
    assert (formats(lab), rows(lab)) == ({3}, as_read)
    assert all(converted[path] == content for path, content in files.items() if path.suffix == ".json")
    times = {path: path.stat().st_mtime_ns for path in converted if path.suffix == ".opwatch"}
    open_store(lab).step_log()
    assert {path: path.stat().st_mtime_ns for path in times} == times


def test_a_peak_of_memory_that_a_comparison_wrote_is_not_called_measured(tmp_path):
    lab, name = lab_with(tmp_path, "tests/released/samples/project/results"), "mine.GatedTanh.track_forward_memory"
    (path,) = lab.project.results_dir.glob(f"*/{lab.history.commits[1][:8]}-*.json")
    stored = json.loads(path.read_text())
    stored["results"][name][stored["result_columns"].index("duration")] = 0
    path.write_text(json.dumps(stored))
    first, second = exported(lab, f"{name}('64x256', 'cpu')")
    assert (first["measured"], second["measured"], bool(second["value"])) == (first["value"], "", True)


def test_a_point_that_was_carried_over_still_says_so(tmp_path):
    lab = lab_with(tmp_path, "tests/samples/derived-format-1")
    (path,) = lab.project.results_dir.glob(f"*/{lab.history.commits[2][:8]}-*.opwatch")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"carried_over": ["plain.time_steady"]}))
    newest = exported(lab, "plain.time_steady")[-1]
    assert (newest["value_from"], newest["carried_over"], newest["measured"]) == ("carried", "True", "")
