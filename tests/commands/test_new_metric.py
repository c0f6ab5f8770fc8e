"""A metric is one file. Nothing else needs to know its name."""

import csv
import io
import json
import re

import pytest
from chainer_repository import ROOT
from support import RELU

pytestmark = pytest.mark.real

TWICE = "\n_relu = relu\ndef relu(x):\n    _relu(x)\n    return _relu(x)\n"


def test_the_guides_metric_reaches_list_compare_export_and_the_site(workspace, repository):
    guide = (ROOT / "docs/architecture.md").read_text()
    workspace.write("_metrics/calls.py", re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    repository.append(RELU, TWICE)
    repository.commit("Do the work twice")
    workspace.configure(repo=repository.folder)
    selection = ("--bench", r"\.Relu\.track_forward_calls", "--tier", "smoke", "--device", "cpu")

    (listed,) = workspace.report("list", "--framework", "chainer", *selection)["cases"]
    assert (listed["metric"], listed["operator"]) == ("calls", "relu")

    (compared,) = workspace.report("compare", "HEAD^", "HEAD", *selection, expect=1)["cases"]
    assert (compared["metric"], compared["unit"], compared["verdict"]) == ("calls", "calls", "slower")
    assert compared["ratio"] == pytest.approx(2, rel=0.1)

    workspace.run("opwatch", "track", "HEAD^..HEAD", *selection)
    rows = list(csv.DictReader(io.StringIO(workspace.run("opwatch", "export"))))
    assert [(row["metric"], float(row["value"])) for row in rows] == [
        ("calls", compared["base_value"]),
        ("calls", pytest.approx(compared["head_value"])),
    ]
    site = json.loads(next(workspace.folder.glob("html/*/opwatch/data/site.json")).read_text())
    assert site["axes"]["metric"] == ["calls"]
    assert [(change["metric"], change["confirmed"]) for change in site["changes"]] == [("calls", True)]
