import re
import shutil
import subprocess

import pytest
import yaml
from chainer_repository import ROOT

WORKFLOWS = ROOT / "examples" / "workflows"


@pytest.mark.skipif(shutil.which("actionlint") is None, reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflows():
    done = subprocess.run(["actionlint", *WORKFLOWS.glob("*.yml")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", ["pull-request.yml", "sharded.yml"])
def test_a_pull_requests_code_never_meets_a_write_token(name):
    text = (WORKFLOWS / name).read_text()
    workflow = yaml.safe_load(text)
    assert workflow[True] == "pull_request"  # YAML reads the key `on` as true.
    assert workflow["permissions"] == {"contents": "read"}
    # A pull request from a fork gets neither.
    assert "secrets." not in text
    assert "vars." not in text
    for job in workflow["jobs"].values():
        assert "permissions" not in job
        checkouts = [step for step in job["steps"] if step.get("uses", "").startswith("actions/checkout")]
        assert {step["with"]["persist-credentials"] for step in checkouts} == {False}


def test_a_night_that_runs_out_of_time_keeps_its_results():
    jobs = yaml.safe_load((WORKFLOWS / "track.yml").read_text())["jobs"]
    steps = jobs["measure"]["steps"]
    (minutes,) = re.findall(r"(\d+)m \S*opwatch track", " ".join(step.get("run", "") for step in steps))
    assert int(minutes) < jobs["measure"]["timeout-minutes"]
    (upload,) = [step for step in steps if step.get("with", {}).get("name") == "results"]
    assert "always()" in upload["if"]
    assert "always()" in jobs["keep"]["if"]
