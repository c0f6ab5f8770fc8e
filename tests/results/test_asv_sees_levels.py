"""asv's own commands, on real releases, after paired comparisons."""

import csv
import json
import re

import pytest

pytestmark = pytest.mark.real

PLAIN = """
    import os, time
    def time_wait():
        import chainer
        time.sleep(0.05 if os.environ.get("SLOW_HOUR") or chainer.__version__ == "3.0.0" else 0.002)
    time_wait.repeat, time_wait.rounds, time_wait.number, time_wait.warmup_time = 5, 1, 1, 0
"""
ONLY = ("--bench", "^plain")


def rows(workspace):
    workspace.run("opwatch", "export", "rows.csv")
    return list(csv.DictReader((workspace.folder / "rows.csv").read_text().splitlines()))


def ratio_shown(workspace, base, head):
    return float(re.search(r"([\d.]+) *\| plain.time_wait", workspace.run("asv", "compare", base, head))[1])


def test_track_leaves_the_files_of_asv_run_and_asv_compare_shows_no_slow_hour(workspace):
    workspace.write("plain.py", PLAIN)
    workspace.run("asv", "run", "v2.0.2^!", "--record-samples", *ONLY, SLOW_HOUR="1")
    workspace.run("asv", "run", "v2.1.0^!", "--record-samples", *ONLY)
    before = [json.loads(path.read_text()) for path in workspace.result_files()]
    workspace.run("opwatch", "track", *ONLY, "--factor", "3", "2.0.2..2.1.0")
    assert [json.loads(path.read_text()) for path in workspace.result_files()] == before
    slow, quick = rows(workspace)
    assert (slow["value_from"], quick["value_from"]) == ("paired", "measured")
    assert float(slow["value"]) < 0.05 <= float(slow["measured"])
    assert 1 / 3 < ratio_shown(workspace, "v2.0.2", "v2.1.0") < 3


@pytest.mark.slow
def test_asv_continuous_stores_a_ratio_and_measures_only_for_samples(workspace):
    workspace.write("plain.py", PLAIN)
    workspace.run("asv", "run", "v2.0.2^!", *ONLY)
    continuous = ("asv", "continuous", "v2.1.0", "v3.0.0", *ONLY, "--factor", "3")
    workspace.run(*continuous, expect=1)
    assert len(workspace.stored()) == len(rows(workspace)) == 1
    assert ratio_shown(workspace, "v2.1.0", "v3.0.0") > 3
    workspace.run(*continuous, "--record-samples", expect=1)
    assert [bool(row["measured"]) for row in rows(workspace)] == [True] * 3
    stored = [json.loads(path.read_text()) for path in workspace.result_files()]
    assert sum(len(one["results"]["plain.time_wait"]) > one["result_columns"].index("samples") for one in stored) == 2
