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
    assert "secrets." not in text
    for job in workflow["jobs"].values():
        assert "permissions" not in job
        checkouts = [step for step in job["steps"] if step.get("uses", "").startswith("actions/checkout")]
        assert {step["with"]["persist-credentials"] for step in checkouts} == {False}
