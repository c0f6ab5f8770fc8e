"""`--shard` and `opwatch merge`."""

import json
import shutil

import pytest
from support import RELU, SLEEPY_RELU, Workspace

pytestmark = pytest.mark.real

CASES = ("--bench", r"\.(Relu|Tanh)\.time_forward.*cpu", "--factor", "1.5")


@pytest.mark.slow
def test_merged_reports_give_the_whole_runs_verdicts_and_exit_code(workspace, repository):
    repository.append(RELU, SLEEPY_RELU)
    repository.commit("Sleep")
    workspace.configure(repo=repository.folder)
    # Three shards of two cases, so the last is empty.
    for index, expected in ((1, 1), (2, 0), (3, 0)):
        options = ("--shard", f"{index}/3", "--json", f"{index}.json")
        workspace.run("opwatch", "compare", "HEAD^", "HEAD", *CASES, *options, expect=expected)
    report = workspace.report("merge", "3.json", "1.json", "2.json", "--markdown", "comment.md", expect=1)
    assert [(case["operator"], case["verdict"]) for case in report["cases"]] == [("relu", "slower"), ("tanh", "same")]
    assert "Relu" in (workspace.folder / "comment.md").read_text()

    third = json.loads((workspace.folder / "3.json").read_text())
    (workspace.folder / "other.json").write_text(json.dumps({**third, "shard": {**third["shard"], "run": "other"}}))
    (workspace.folder / "cut.json").write_text(json.dumps(third)[:50])
    for last, message in {
        (): "Missing shard 3/3",
        ("2.json",): "Shard 2 is given twice",
        ("other.json",): "different runs",
        ("cut.json",): "cut.json is damaged",
        ("report.json",): "report.json is not a report",
    }.items():
        assert message in workspace.run("opwatch", "merge", "1.json", "2.json", *last, expect=2)


@pytest.mark.slow
def test_merged_results_hold_every_shards_points_and_steps(workspace, repository, tmp_path, env_dir):
    repository.append(RELU, SLEEPY_RELU)
    slow = repository.commit("Sleep")
    workspace.configure(repo=repository.folder)
    shards = [Workspace(tmp_path / f"shard {index}", env_dir, repo=repository.folder) for index in (1, 2)]
    for index, shard in enumerate(shards, 1):
        shard.report("hunt", "HEAD^..HEAD", *CASES, "--shard", f"{index}/2")
    folders = [shard.folder / "results" for shard in shards]
    assert "Missing shard 2/2" in workspace.run("opwatch", "merge", folders[0], expect=2)
    assert workspace.stored() == {}

    workspace.run("opwatch", "merge", *folders)
    measured = [
        {
            (commit, name): value
            for commit, values in one.stored().items()
            for name, value in values.items()
            if value > 0
        }
        for one in (workspace, *shards)
    ]
    assert (measured[0], len(measured[0])) == (measured[1] | measured[2], 2)
    assert workspace.run("opwatch", "export").count('"seconds","measured"') == 4
    joined = workspace.report("merge", *(shard.folder / "report.json" for shard in shards))
    resumed = workspace.report("hunt", "HEAD^..HEAD", *CASES)
    for report in (joined, resumed):
        assert [(step["commit"], len(step["cases"])) for step in report["steps"]] == [(slow, 1)]
    assert resumed["builds"] == 0


def test_a_shard_of_track_hands_on_its_failure_and_must_have_finished(workspace, tmp_path):
    workspace.write("plain.py", "def track_one():\n    return 1\ndef track_two():\n    raise ValueError\n")
    folders = [tmp_path / "1", tmp_path / "2"]
    for folder, expected in zip(folders, (0, 2), strict=True):
        workspace.run("opwatch", "track", "2.1.0^!", "-b", "^plain", "--shard", f"{folder.name}/2", expect=expected)
        shutil.move(workspace.folder / "results", folder)
    workspace.run("opwatch", "merge", *folders, expect=2)
    assert list(workspace.stored().values()) == [{"plain.track_one": 1, "plain.track_two": None}]
    (receipt,) = folders[0].rglob("shard-*")
    receipt.write_text(json.dumps({**json.loads(receipt.read_text()), "exit_code": None}))
    assert "did not finish" in workspace.run("opwatch", "merge", *folders, expect=2)
