import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import yaml
from chainer_repository import ROOT

from opwatch.project.workflow import WORKFLOW, add_workflow
from opwatch.results.machines import machine_for_hardware, save_machine
from opwatch.system.errors import OpwatchError
from opwatch.system.hardware import Hardware

WORKFLOWS = ROOT / "examples" / "workflows"


@pytest.fixture
def written_by_init(tmp_path):
    add_workflow(tmp_path, tmp_path / "asv.conf.json", "3.11")
    return tmp_path / WORKFLOW


def steps_using(action, name, job):
    steps = yaml.safe_load((WORKFLOWS / name).read_text())["jobs"][job]["steps"]
    return [step for step in steps if step.get("uses", "").startswith(f"actions/{action}@")]


@pytest.mark.skipif(shutil.which("actionlint") is None, reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflows(written_by_init):
    done = subprocess.run(["actionlint", written_by_init, *WORKFLOWS.glob("*.yml")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", ["pull-request.yml", "sharded.yml"])
def test_a_pull_requests_code_never_meets_a_write_token(name):
    text = (WORKFLOWS / name).read_text()
    workflow = yaml.safe_load(text)
    events = workflow[True]  # YAML reads the key `on` as true.
    assert events == "pull_request" or events.keys() == {"pull_request", "push"}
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


def test_every_workflow_has_the_same_version_of_an_action(written_by_init):
    text = "".join(path.read_text() for path in (written_by_init, *WORKFLOWS.glob("*.yml")))
    used = set(re.findall(r"uses: ([\w-]+/[\w-]+)\S*@(\S+)", text))
    assert len(used) == len(dict(used)) > 1


def test_pull_requests_restore_the_cache_that_the_default_branch_saves_even_from_an_unfinished_build():
    workflow = yaml.safe_load((WORKFLOWS / "pull-request.yml").read_text())
    assert "main" in workflow[True]["push"]["branches"]
    (save,) = steps_using("cache/save", "pull-request.yml", "compare")
    assert "!cancelled() && github.event_name == 'push'" in save["if"]
    job = workflow["jobs"]["compare"]
    (compare,) = [step for step in job["steps"] if "opwatch compare" in step.get("run", "")]
    assert compare["timeout-minutes"] < job["timeout-minutes"]
    (own,) = steps_using("cache/restore", "pull-request.yml", "compare")
    (shards,) = steps_using("cache/restore", "sharded.yml", "shard")
    assert own["with"] == shards["with"]
    assert workflow["env"]["CCACHE_DIR"] == "${{ github.workspace }}/" + own["with"]["path"]
    assert save["with"]["path"] == own["with"]["path"]


def run_track_step(folder, stand_in):
    """With a shell script in place of opwatch. Returns the exit code, the step's outputs, and opwatch's arguments."""
    workflow = yaml.safe_load((WORKFLOWS / "track.yml").read_text())
    (step,) = [step for step in workflow["jobs"]["measure"]["steps"] if step.get("id") == "track"]
    (program := folder / ".venv/bin/opwatch").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\necho "$@" > arguments\n{stand_in}\nexit 2\n')
    program.chmod(0o755)
    (outputs := folder / "outputs").touch()
    environ = {**os.environ, **workflow["env"], "GITHUB_OUTPUT": str(outputs)}
    done = subprocess.run(["bash", "-ec", step["run"]], cwd=folder, env=environ)
    return done.returncode, outputs.read_text(), (folder / "arguments").read_text().split()


def test_tracking_skips_no_commit_and_deploys_whenever_it_has_made_a_site(tmp_path):
    code, outputs, arguments = run_track_step(tmp_path / "site", "mkdir html; touch html/index.html")
    assert (code, outputs) == (0, "has_site=true\n")
    assert "--steps" not in arguments
    assert run_track_step(tmp_path / "none", "")[:2] == (1, "")


def test_tracking_leaves_its_commits_to_a_later_run_on_another_processor(tmp_path):
    hardware = Hardware.detect()
    save_machine(machine_for_hardware(replace(hardware, cpu="another"), tmp_path, "ours"), tmp_path)
    with pytest.raises(OpwatchError) as refusal:
        machine_for_hardware(hardware, tmp_path, "ours")
    (tmp_path / "refusal").write_text(str(refusal.value))
    code, outputs, arguments = run_track_step(tmp_path, "cat refusal >&2")
    assert (code, outputs) == (0, "")
    assert "--machine" in arguments
