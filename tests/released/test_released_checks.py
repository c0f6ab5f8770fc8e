"""Exit codes, JSON reports and settings, on a tiny repository whose right answers are known."""

import hashlib
import json
import sys
import tarfile
from functools import partial

import pytest
from released_support import (
    RELU,
    TANH,
    WIDE,
    Project,
    Repository,
    assert_released_keys,
    at_once,
    environment_name,
    release_id,
    serving,
    this_machine,
    verdicts,
    write_chainer,
)

pytestmark = pytest.mark.real

BOTH = ("--bench", "time_forward", "--tier", "smoke", "--device", "cpu", *WIDE)
ONE = ("--bench", RELU, *WIDE)
SMOKE_ON_CPU = {"OPWATCH_TIER": "smoke", "OPWATCH_DEVICE": "cpu"}


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repository") / "tiny")


@pytest.fixture
def make(tmp_path, env_dir, commits):
    def make(name="project", repo=commits.folder, **settings):
        return Project.small(tmp_path / name, env_dir, repo, **settings)

    return make


def test_compare_exits_with_0_1_or_3(make, commits):
    project = make()
    compare = partial(project.report, "compare", commits.first)
    same, slower, broken = at_once(
        partial(compare, commits.same, "--bench", "time_forward", *WIDE, **SMOKE_ON_CPU),
        # A flag wins over its variable.
        partial(compare, commits.slow, *BOTH, "--markdown", "a.md", "--html", "a.html", expect=1, OPWATCH_TIER="full"),
        partial(compare, commits.wrong, *BOTH, expect=3),
    )
    assert verdicts(same) == {RELU: "same", TANH: "same"}
    assert verdicts(slower) == {RELU: "slower", TANH: "slower"}
    assert verdicts(broken) == {RELU: "slower", TANH: "broken"}
    assert [report["exit_code"] for report in (same, slower, broken)] == [0, 1, 3]
    assert_released_keys("compare", slower)
    for case in same["cases"] + slower["cases"]:
        low, high = case["interval"]
        assert low <= case["ratio"] <= high
        assert (case["ratio"] > 4) == (case["verdict"] == "slower")
        assert (case["pass"], case["metric"], case["device"]) == ("forward", "time", "cpu")
    assert {case["operator"] for case in slower["cases"]} == {"rectifier", "squash"}
    assert all("Rectifier" in (project.folder / name).read_text() for name in ("a.md", "a.html"))


def test_compare_exits_with_2_when_it_can_not_measure(make, commits):
    project, ends = make(), (commits.first, commits.slow)
    *_, by_key, by_variable = at_once(
        partial(project.run, "opwatch", "compare", commits.first, "no-such-branch", *ONE, expect=2),
        partial(project.run, "opwatch", "compare", *ends, "--bench", "qqqqqq", expect=2),
        partial(make("misspelt", thread=2).run, "opwatch", "compare", *ends, *ONE, expect=2),
        partial(make("hurried", time_budget=1e-6).report, "compare", *ends, *ONE, expect=2),
        partial(project.report, "compare", *ends, *ONE, expect=2, OPWATCH_TIME_BUDGET="1e-6"),
    )
    assert verdicts(by_key) == verdicts(by_variable) == {RELU: "unsure"}


def test_asv_continuous_exits_as_compare_does_and_stores_results(make, commits):
    def continuous(project, base, head, **options):
        arguments = ("continuous", base, head, "--bench", "time_forward", *WIDE)
        return partial(project.run, "asv", *arguments, **SMOKE_ON_CPU, **options)

    named = make("named", history="mine", threads=2, engine="paired", build_cache_gb=500, worker_wait=5)
    unnamed = make("unnamed", threads=2)
    at_once(
        continuous(named, commits.first, commits.same),
        continuous(unnamed, commits.first, commits.slow, expect=1, OPWATCH_THREADS="3"),
        continuous(make("broken"), commits.slow, commits.wrong, expect=3),
        continuous(make("unknown", engine="asv"), commits.first, "no-such-branch", expect=2),
    )
    machine = this_machine()["machine"]
    assert f"mine/{machine}/{commits.same[:8]}-{environment_name(2)}.json" in named.files("results")
    history = f"chainer-tiny-{hashlib.sha256(bytes(commits.folder.resolve())).hexdigest()[:6]}"
    assert f"{history}/{machine}/{commits.slow[:8]}-{environment_name(3)}.json" in unnamed.files("results")


def test_shards_of_compare_merge_into_one_verdict(make, commits):
    project = make()
    compare = partial(project.report, "compare", commits.slow, commits.wrong, *BOTH, expect=(0, 3))
    shards = at_once(*(partial(compare, "--shard", f"{part}/2", name=f"{part}.json") for part in (1, 2)))
    assert_released_keys("compare --shard", shards[0])
    merged, _ = at_once(
        partial(project.report, "merge", "1.json", "2.json", expect=3),
        partial(project.run, "opwatch", "merge", "1.json", expect=2),
    )
    assert verdicts(merged) == {RELU: "same", TANH: "broken"}
    assert_released_keys("merge", merged)


def test_bisect_hunt_and_explain_name_the_commit_and_the_function(make, commits):
    project, hunter = make(), make("hunter", history="mine")
    bisected, hunted, explained = at_once(
        partial(project.report, "bisect", commits.first, commits.slow, *ONE),
        partial(hunter.report, "hunt", f"{commits.same}..{commits.slow}", *ONE, "--shard", "1/1"),
        partial(project.report, "explain", commits.same, commits.slow, *ONE),
    )
    for name, report in {"bisect": bisected, "hunt --shard": hunted}.items():
        assert_released_keys(name, report)
        (step,) = report["steps"]
        assert (step["kind"], step["after"], step["commit"]) == ("commit", commits.same, commits.slow)
        assert (step["subject"], verdicts(step)) == ("Wait longer", {RELU: "slower"})
    machine = this_machine()["machine"]
    stored = {f"{machine}/{kind}-{environment_name()}.opwatch" for kind in ("hunt", "steps")}
    assert hunter.files("results/mine") >= stored
    assert list(hunter.folder.glob("results/mine/shard-1-of-1-*.opwatch"))
    assert_released_keys("explain", explained)
    assert "relu" in explained["functions"][0]["name"]
    assert project.files("profiles") >= {"base.prof", "head.prof"}


def test_the_other_reports_keep_their_keys(make, commits):
    project, numpy = make(), make("numpy", framework="numpy")
    installed = ("--framework", f"numpy={sys.executable}")
    calls = {
        "calibrate": partial(project.report, "calibrate", commits.first, *ONE),
        "versus": partial(numpy.report, "versus", "rectifier", *installed, "--bench", "time_forward.*16x16", *WIDE),
        "coverage": partial(numpy.report, "coverage", *installed),
        # It may find a real problem, such as a full disk.
        "doctor": partial(project.report, "doctor", expect=(0, 2)),
    }
    for name, report in zip(calls, at_once(*calls.values()), strict=True):
        assert_released_keys(name, report)


def test_releases_come_from_the_configured_index_and_distribution(make, tmp_path):
    source, listing = tmp_path / "source", tmp_path / "index" / "tinychainer"
    write_chainer(source)
    listing.mkdir(parents=True)
    for version in ("90.0", "91.0rc1"):
        with tarfile.open(listing / f"tinychainer-{version}.tar.gz", "w:gz") as archive:
            archive.add(source, f"tinychainer-{version}")
    with serving(listing.parent) as address:
        settings = {"repo": "releases", "index_url": address, "distribution": "tinychainer"}
        projects = {"90.0": make("final", **settings), "91.0rc1": make("early", **settings, prereleases=True)}
        at_once(*(partial(one.run, "asv", "run", "HEAD^!", "--bench", RELU) for one in projects.values()))
    for version, project in projects.items():
        (stored,) = project.folder.glob("results/*/*/????????-*.json")
        assert json.loads(stored.read_text())["commit_hash"] == release_id(version)
