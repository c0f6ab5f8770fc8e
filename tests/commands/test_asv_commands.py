"""Stock asv commands and `opwatch track`, on real Chainer."""

import hashlib
import json
import math
import re
import subprocess
import time

import pytest
from chainer_repository import ROOT
from support import RELU, SLEEPY_RELU

from opwatch.system.nvml import gpus

pytestmark = pytest.mark.real

RELU_FORWARD = "activation.Relu.time_forward('64x256', 'cpu')"
ONLY_RELU = ("--bench", r"\.Relu.time_forward")


def measured(values):
    return {name for name, value in values.items() if value is not None and not math.isnan(value)}


def test_track_shows_the_upsampling_speed_up_and_measures_nothing_twice(workspace):
    output = workspace.run("opwatch", "track", "2.0.2..2.1.0", "--bench", "Upsampling2D.time")
    assert output.count("x faster") == 2
    assert "asv preview" in output
    index = json.loads((workspace.folder / "html/chainer/index.json").read_text())
    released = index["revision_to_date"][str(index["tags"]["v2.1.0"])]
    assert time.strftime("%F", time.gmtime(released / 1000)) == "2017-09-12"
    before = [path.read_text() for path in workspace.result_files()]
    assert json.loads(before[0])["requirements"]["asv_runner"] == "0.3.2"
    assert " 0 cases to measure" in workspace.run("opwatch", "track", "2.0.2..2.1.0", "--bench", "Upsampling2D.time")
    assert [path.read_text() for path in workspace.result_files()] == before
    shown = workspace.run("asv", "show", "v2.1.0", "--bench", "upsampling_2d.*backward")
    assert ("Upsampling2D.time_backward" in shown, "time_forward" in shown) == (True, False)


def test_set_commit_hash_renames_what_is_measured_and_builds_nothing_else(workspace):
    workspace.run("asv", "run", "v2.1.0^!", "--set-commit-hash", "v2.0.2", *ONLY_RELU)
    (path,) = workspace.result_files()
    assert path.name.startswith(hashlib.sha1(b"chainer==2.0.2").hexdigest()[:8])
    assert re.findall(r'"chainer": ?"([^"]+)"', path.with_suffix(".opwatch").read_text()) == ["2.1.0"]


def test_asv_profile_runs_a_case_in_our_environment(workspace):
    assert "relu.py" in workspace.run("asv", "profile", re.escape(RELU_FORWARD), "v2.1.0")


@pytest.mark.slow
def test_tiers_devices_and_thread_counts_add_to_each_other(workspace):
    def run(*options, **variables):
        workspace.run("asv", "run", "v2.1.0^!", *ONLY_RELU, *options, **variables)
        (values,) = workspace.stored().values()
        assert None not in values.values()
        return {name: values[name] for name in measured(values)}

    smoke = run()
    standard = run("-k", OPWATCH_TIER="standard")
    assert list(smoke) == [RELU_FORWARD]
    assert standard.items() > smoke.items()
    assert run(OPWATCH_DEVICE="cuda") == standard
    assert run().keys() == standard.keys()
    workspace.run("asv", "run", "v2.1.0^!", *ONLY_RELU, OPWATCH_THREADS="2")
    assert len(workspace.result_files()) == 2
    assert "activation.Tanh.time_forward" in json.loads(
        (workspace.folder / "results/chainer/benchmarks.json").read_text()
    )


def test_a_git_range_runs_publishes_and_compares(workspace, repository):
    repository.append(RELU, "\ndef relu(x):\n    return x * 0\n")
    wrong = repository.commit("Return zeros")
    repository.git("rm", "-r", "--quiet", "chainer")
    unbuilt = repository.commit("Lose the package")
    repository.git("checkout", repository.first, "--", "chainer")
    mended = repository.commit("Mend it")
    workspace.configure(repo=repository.folder.as_uri())
    output = workspace.run("asv", "run", "trunk", *ONLY_RELU, expect=2)
    assert "output is wrong" in output
    assert "no chainer/__init__.py" in output
    stored = {commit: values[RELU_FORWARD] for commit, values in workspace.stored().items()}
    assert (stored[wrong], stored[unbuilt]) == (None, None)
    assert min(stored[mended], stored[repository.first]) > 0
    workspace.run("asv", "publish")
    (site,) = (workspace.folder / "html").glob("chainer-chainer_repo-*/index.json")
    assert set(json.loads(site.read_text())["revision_to_hash"].values()) == set(stored)
    assert RELU_FORWARD in workspace.run("asv", "compare", repository.first, mended)


def test_asv_find_and_a_build_of_the_users_own(workspace, repository):
    repository.commit("Nothing")
    repository.append(RELU, "\nimport time\n_relu = relu\ndef relu(x):\n    time.sleep(0.005)\n    return _relu(x)\n")
    slow = repository.commit("Sleep")
    repository.commit("Nothing again")
    marker = workspace.folder / "built"
    workspace.configure(
        repo=repository.folder, build_command=[f"python -c \"open('{marker}', 'a').write('{{commit}}')\""]
    )
    assert f"Greatest regression found: {slow[:8]}" in workspace.run(
        "asv", "find", "trunk", "activation.Relu.time_forward"
    )
    assert slow in marker.read_text()


def test_a_measured_commit_that_was_amended_and_pruned_is_passed_over(workspace, repository):
    lost = repository.commit("Second")
    workspace.configure(repo=repository.folder)
    workspace.run("asv", "run", "trunk", *ONLY_RELU)
    before = workspace.stored()[lost][RELU_FORWARD]
    repository.git("commit", "--amend", "--allow-empty", "--no-gpg-sign", "--message", "Amended")
    repository.git("reflog", "expire", "--expire=now", "--all")
    repository.git("gc", "--prune=now")
    for chosen in (["EXISTING", "-k"], ["NEW", "--date-period", "0s"]):
        assert f"keeping its results: {lost[:8]}" in workspace.run("asv", "run", *chosen, *ONLY_RELU)
    assert workspace.stored().keys() == {repository.first, lost, repository.git("rev-parse", "HEAD")}
    assert workspace.stored()[lost][RELU_FORWARD] == before


def test_a_frameworks_commits_are_compared_with_no_project_but_not_tracked(workspace, repository, env_dir, tmp_path):
    repository.append(RELU, SLEEPY_RELU)
    repository.commit("Sleep")
    (workspace.folder / "asv.conf.json").unlink()
    (cache := tmp_path / "cache/opwatch").mkdir(parents=True)
    (cache / "env").symlink_to(env_dir)
    options, variables = ("--repo", repository.folder, *ONLY_RELU), {"XDG_CACHE_HOME": str(cache.parent)}
    report = workspace.report("compare", "HEAD^", "HEAD", *options, "--factor", "2", expect=1, **variables)
    assert [one["name"] for one in report["cases"] if one["verdict"] == "slower"] == [RELU_FORWARD]
    assert "opwatch init" in workspace.run("opwatch", "track", *options, expect=2, **variables)


def test_a_shallow_clone_says_which_fetch_mends_it(workspace, repository, tmp_path):
    repository.commit("Second")
    subprocess.run(["git", "clone", "-q", "--depth=1", repository.folder.as_uri(), tmp_path / "shallow"], check=True)
    workspace.configure(repo=tmp_path / "shallow")
    assert "git fetch --unshallow" in workspace.run("asv", "run", "HEAD^..HEAD", expect=2)
    workspace.run("asv", "run", *ONLY_RELU)
    assert len(workspace.stored()) == 1


@pytest.mark.parametrize("framework", ["numpy", pytest.param("torch", marks=pytest.mark.slow)])
def test_what_is_installed_can_be_measured(workspace, framework):
    workspace.configure(opwatch={"framework": framework})
    assert f"s  {RELU_FORWARD}" in workspace.run("asv", "run", "--python=same", *ONLY_RELU)


@pytest.mark.slow
def test_numpy_releases_are_installed_side_by_side(workspace):
    workspace.configure(opwatch={"framework": "numpy"})
    workspace.run("opwatch", "track", "2.2.5..2.2.6", *ONLY_RELU)
    assert {json.loads(path.read_text())["requirements"]["numpy"] for path in workspace.result_files()} == {
        "2.2.5",
        "2.2.6",
    }


def test_a_broken_file_is_named_and_costs_only_itself(workspace):
    assert "No problems found" in workspace.run("asv", "check")
    workspace.write("mine.py", "def (:")
    assert "mine.py can't be imported: SyntaxError" in workspace.run("asv", "run", "v2.1.0^!", *ONLY_RELU, expect=2)
    assert [measured(values) for values in workspace.stored().values()] == [{RELU_FORWARD}]


@pytest.mark.skipif(bool(gpus()), reason="needs a machine without a GPU")
def test_cupy_without_a_gpu_says_so_in_one_line(workspace):
    output = workspace.run("asv", "run", "--config", ROOT / "configs/cupy.json", expect=2)
    assert output == "CuPy needs an NVIDIA GPU, and this machine has none that the driver lists.\n"


@pytest.mark.parametrize(
    ("config", "arguments", "variables", "message"),
    [
        ({"opwatch": {"framework": "chainer", "thread": 2}}, [], {}, "'opwatch.thread'. Did you mean 'threads'?"),
        ({"opwatch": {"framework": "pytorch"}}, [], {}, "Did you mean 'torch'?"),
        ({"repo": "nowhere"}, [], {}, "nowhere is not a git repository"),
        ({}, ["v2.1.1^!"], {}, "'v2.1.1' is not a release of chainer. Did you mean"),
        ({}, ["--python", "3.99"], {}, "Python 3.99 is not installed"),
        ({}, ["--bench", "Softmx"], {}, "Did you mean 'Softmax'?"),
        ({}, ["--bench", "("], {}, "not a regular expression"),
        ({}, [], {"OPWATCH_TIER": "smok"}, "Did you mean 'smoke'?"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_traceback(workspace, config, arguments, variables, message):
    workspace.configure(**config)
    output = workspace.run("asv", "run", *arguments, expect=2, **variables)
    assert message in output
    assert "Traceback" not in output


def test_list_shows_everything_whatever_is_installed(workspace):
    workspace.add_families("roi")
    report = workspace.report("list")
    cases = {case["name"]: case for case in report["cases"]}
    assert report["schema"] == 1
    assert {case["tier"] for case in cases.values()} == {"smoke", "standard", "full"}
    assert cases[RELU_FORWARD].items() >= {"operator": "relu", "pass": "forward", "metric": "time"}.items()
    assert cases[RELU_FORWARD]["frameworks"] == ["chainer", "torch", "numpy"]
    assert "cupy" in cases["roi.RoiPooling2D.time_backward('256x512x256x256 boxes=1000', 'cuda')"]["frameworks"]
