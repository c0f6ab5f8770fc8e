"""Tracking, searching and publishing in a project that has its own benchmarks, and results that stock asv stored."""

import csv
import io
import json
import os
import shlex
import shutil
import subprocess
import textwrap

import pytest
from chainer_repository import BIN
from quick_environment import QUICK_ENVIRONMENT

from opwatch.asv_compat.results import add_measurement, load_results, stored_values
from opwatch.model.measurement import Measurement
from opwatch.project.config_files import open_project
from opwatch.results.benchmark_list import load_suite
from opwatch.system.errors import OpwatchError

pytestmark = pytest.mark.real

LIBRARY = "import time\n\nSIZE = {size}\n\ndef wait():\n    time.sleep({delay})\n"
BENCHMARKS = """
    import os
    import mine

    def time_wait():
        mine.wait()
    time_wait.repeat, time_wait.rounds, time_wait.warmup_time = 3, 1, 0
    def only_in_one_environment():
        if os.environ["SCALE"] != "1":
            raise NotImplementedError
    time_wait.setup = only_in_one_environment

    class Sizes:
        params, unit = [1, 2, "skipped"], "items"
        def setup_cache(self):
            return mine.SIZE
        def setup(self, size, times):
            if times == "skipped":
                raise NotImplementedError
        def track_size(self, size, times):
            return size * times * int(os.environ["SCALE"])

    def peakmem_nothing():
        pass

    def mem_list():
        return [0] * 100
"""
INSTALL = "import shutil, site; shutil.copytree('src', site.getsitepackages()[0], dirs_exist_ok=True)"
COLUMNS = ["result", "params", "version"]
MISSING = "f" * 40


class Theirs:
    """A repository of four commits, with its config in a subfolder. The third commit is five times as slow."""

    def __init__(self, root):
        self.root, self.folder = root / "mine", root / "mine/asv_bench"
        self.results, self.html = self.folder / "results", self.folder / "html"
        # asv keeps its machines in the home folder.
        self.environ = {**os.environ, "HOME": str(root)}
        self.environ |= {
            f"GIT_{who}_{key}": "a@b.invalid" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
        }
        self.root.mkdir()
        self.git("init", "--initial-branch=main")
        # Each file has another length, or Python could keep the bytecode of one that was installed in the same second.
        changes = enumerate([(0.001, 3), (0.001, 3), (0.005, 4), (0.005, 4)])
        self.commits = [self.commit(delay, size, "#" * number) for number, (delay, size) in changes]
        self.write("asv_bench/benchmarks/__init__.py", "")
        self.write("asv_bench/benchmarks/work.py", textwrap.dedent(BENCHMARKS))
        self.write("asv_bench/quick_environment.py", QUICK_ENVIRONMENT)
        self.configure()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def git(self, *args):
        return self.run("git", *args).strip()

    def commit(self, delay, size, comment):
        self.write("src/mine.py", LIBRARY.format(delay=delay, size=size) + comment)
        self.git("add", "src")
        self.git("commit", "-m", f"Wait for {delay} s {comment}")
        return self.git("rev-parse", "HEAD")

    def configure(self, scales=("1",), **keys):
        config = {
            "version": 1,
            "project": "mine",
            "repo": "..",
            "branches": ["main"],
            "environment_type": "quick",
            "matrix": {"env_nobuild": {"SCALE": list(scales)}},
            "build_command": [],
            "install_command": [f'in-dir={{build_dir}} python -c "{INSTALL}"'],
            "uninstall_command": [],
            "plugins": [".quick_environment", ".opwatch.plugin"],
        }
        self.write("asv_bench/asv.conf.json", json.dumps(config | keys))

    def run(self, *command, expect=0, cwd=None):
        done = subprocess.run(command, cwd=cwd or self.root, env=self.environ, capture_output=True, text=True)
        self.output = done.stdout + done.stderr
        assert done.returncode == expect, self.output
        return done.stdout

    def opwatch(self, *args, expect=0):
        return self.run(BIN / "opwatch", *args, expect=expect)

    def asv(self, *args, expect=0):
        return self.run(BIN / "asv", *args, expect=expect, cwd=self.folder)

    def report(self, *args):
        self.opwatch(*args, "--json", "report.json")
        return json.loads((self.root / "report.json").read_text())

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.opwatch("export"))))

    def stored_files(self):
        return {path: path.read_bytes() for path in self.results.rglob("*") if path.is_file()}

    def has_our_site(self):
        return (self.html / "opwatch").is_dir()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Shared, so that each environment is made once."""
    return Theirs(tmp_path_factory.mktemp("built"))


@pytest.fixture
def theirs(built):
    for folder in (built.results, built.html):
        shutil.rmtree(folder, ignore_errors=True)
    built.configure()
    return built


def test_track_continues_the_series_of_stock_asv_and_stock_asv_reads_them(theirs):
    theirs.configure(scales=("1", "10"), plugins=[".quick_environment"])
    theirs.asv("machine", "--yes")
    theirs.asv("run", f"{theirs.commits[1]}^!")
    stock_files = {path: json.loads(content) for path, content in theirs.stored_files().items()}
    shown = theirs.opwatch("track", "--factor", "2")

    assert theirs.commits[2][:8] in shown and "work.time_wait" in shown
    assert "New series" not in theirs.output and " ends" not in theirs.output
    assert shown.count('"site": "opwatch"') == 1
    assert shlex.split(shown.partition("To open the site:")[2].splitlines()[0])[-1] == "asv_bench/asv.conf.json"
    assert theirs.has_our_site()
    assert not (theirs.folder / "index.html").exists()
    listed = json.loads((theirs.results / "benchmarks.json").read_text())
    for name, entry in stock_files[theirs.results / "benchmarks.json"].items():
        assert name == "version" or entry.items() <= listed[name].items()

    rows = theirs.rows()
    assert {row["revision"] for row in rows} == set(theirs.commits[1:])
    assert {row["environment"] for row in rows} == {
        one["env_name"] for one in stock_files.values() if "env_name" in one
    }
    newest = [row for row in rows if row["revision"] == theirs.commits[3] and row["environment"].endswith("SCALE1")]
    assert {row["name"]: (row["status"], row["unit"]) for row in newest} == {
        "work.Sizes.track_size(1)": ("measured", "items"),
        "work.Sizes.track_size(2)": ("measured", "items"),
        "work.Sizes.track_size('skipped')": ("skipped", "items"),
        "work.mem_list": ("measured", "bytes"),
        "work.peakmem_nothing": ("measured", "bytes"),
        "work.time_wait": ("measured", "seconds"),
    }

    theirs.asv("publish")
    assert not theirs.has_our_site()
    graphs = [path for path in theirs.html.rglob("work.Sizes.track_size.json") if path.parent.name != "summary"]
    assert sorted([values for _, values in json.loads(path.read_text())] for path in graphs) == [
        [[size * scale, 2 * size * scale, None] for size in (3, 4, 4)] for scale in (1, 10)
    ]
    for path in theirs.html.rglob("work.mem_list.json"):
        assert len({value for _, value in json.loads(path.read_text())}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("edit", [("* 100", "* 900"), ("mem_list", "mem_list_renamed")])
def test_asvs_own_run_keeps_the_values_of_an_edited_benchmark_and_goes_on_with_them(theirs, edit):
    run = ("run", f"{theirs.commits[1]}^!", "--bench", "mem_list", "--machine", "ci")
    theirs.asv(*run)
    try:
        theirs.write("asv_bench/benchmarks/work.py", textwrap.dedent(BENCHMARKS).replace(*edit))
        theirs.asv(*run)
        assert "ends, because" in theirs.output
    finally:
        theirs.write("asv_bench/benchmarks/work.py", textwrap.dedent(BENCHMARKS))
    old, new = sorted(theirs.rows(), key=lambda row: row["ended"], reverse=True)
    assert (old["ended"], new["ended"]) == ("True", "False")
    assert (float(old["measured"]) < float(new["measured"])) == ("* 900" in edit)
    assert "mem_list" in theirs.asv("show", theirs.commits[1])
    theirs.configure(opwatch={"site": "opwatch"})
    theirs.asv("publish")
    assert '"ended":true' in "".join(path.read_text() for path in theirs.html.rglob("operators/*.json"))
    assert "Benchmarking" not in theirs.asv(*run, "-k")
    assert {(row["version"], row["name"], row["ended"]) for row in theirs.rows()} == {
        (old["version"], old["name"], "False"),
        (new["version"], new["name"], "True"),
    }


@pytest.mark.slow
def test_track_goes_on_from_the_newest_measured_commit_and_leaves_older_gaps(theirs):
    first, _, third, last = theirs.commits
    theirs.opwatch("track", f"{first}^!", f"{third}^!", "--bench", "mem_list")
    assert '"site"' not in theirs.opwatch("track", "--bench", "track_size")
    assert {row["revision"] for row in theirs.rows() if "track_size" in row["name"]} == {third, last}


@pytest.mark.slow
def test_bisect_hunt_and_explain_find_the_planted_slowdown(theirs):
    first, before, slow, last = theirs.commits
    searches = {
        "work.time_wait": ["bisect", before, last, "--factor", "2"],
        "work.Sizes.track_size(2)": ["hunt", f"{first}..{last}", "--machine", "ci"],
    }
    for name, search in searches.items():
        (step,) = theirs.report(*search, "--bench", name)["steps"]
        assert (step["commit"], [case["name"] for case in step["cases"]]) == (slow, [name])
    assert {row["machine"] for row in theirs.rows()} == {"ci"}
    assert "mine.py" in theirs.opwatch("explain", before, slow, "--bench", "time_wait", "--factor", "2")


def test_a_newest_commit_that_does_not_build_is_stored_as_that(theirs):
    theirs.git("checkout", "-b", "broken")
    theirs.git("rm", "-r", "src")
    theirs.git("commit", "-m", "Remove everything")
    theirs.git("checkout", "main")
    theirs.opwatch("track", "main..broken", "--bench", "mem_list", "--machine", "ci", expect=2)
    assert [row["status"] for row in theirs.rows()] == ["measured", "unbuilt"]


@pytest.fixture
def aged(tmp_path):
    """Results in every form that asv has written, of commits on the branch, beside it, and lost."""
    project = Theirs(tmp_path)
    first, second, third, last = project.commits
    project.git("checkout", "-b", "side", first)
    project.side = project.commit(0.002, 3, "")
    project.git("checkout", "main")

    def store(commit, results, environment="virtualenv-py3.6-six", **keys):
        data = {
            "commit_hash": commit,
            "date": 1_500_000_000_000,
            "env_name": environment,
            "params": {"machine": "old", "python": "3.6", "six": None},
            "python": "3.6",
            "requirements": {"six": None},
            "result_columns": COLUMNS,
            "results": results,
            "version": 2,
        }
        data = {key: value for key, value in (data | keys).items() if value is not None}
        project.write(f"asv_bench/results/old/{commit[:8]}-{environment}.json", json.dumps(data))

    grid = [["1", "2"]]
    listed = {
        "m.time_a": {"name": "m.time_a", "type": "time", "unit": "seconds", "version": "new", "timeout": None},
        "m.track_b": {"name": "m.track_b", "type": "track", "version": None, "params": grid, "param_names": ["n"]},
    }
    project.write("asv_bench/results/benchmarks.json", json.dumps({**listed, "version": 2}))
    project.write("asv_bench/results/old/machine.json", json.dumps({"machine": "old", "version": 1}))
    oldest = {"m.time_a": 1.0, "m.track_b": {"result": [7, 8], "params": [["2", "3"]]}, "m.time_removed": 1.0}
    store(first, oldest, "py3.6-six", version=1, result_columns=None)
    store(second, {"m.time_a": [[2.0], [], "old"], "m.track_b": [["text", [1]], grid]})
    store(third, {"m.time_a": [[3.0], [], None], "m.track_b": [[float("inf"), 10**400], grid]})
    store(last, {"m.time_a": [[4.0], [], "new"], "m.track_b": [[-1, 0], grid]})
    store(project.side, {"m.time_a": [None, [], "new"], "m.track_b": [[True, float("nan")], grid]})
    store(last, {"m.time_a": [None, [], "new"]}, "conda-py3.6-six")
    store(MISSING, {"m.time_a": [[6.0], [], "new"]})
    return project


def test_old_results_export_and_publish_without_a_change(aged):
    first, second, third, last = aged.commits
    before = aged.stored_files()
    rows = aged.rows()
    values = {"True": {}, "False": {}}
    for row in (row for row in rows if row["status"] == "measured"):
        values[row["ended"]][row["revision"], row["name"]] = float(row["value"])
    assert values["True"] == {(first, "m.track_b(3)"): 8, (second, "m.time_a"): 2}
    assert values["False"] == {
        (first, "m.time_a"): 1,
        (first, "m.track_b(2)"): 7,
        (third, "m.time_a"): 3,
        (last, "m.time_a"): 4,
        (last, "m.track_b(1)"): -1,
        (last, "m.track_b(2)"): 0,
        (aged.side, "m.track_b(1)"): 1,
        (MISSING, "m.time_a"): 6,
    }
    assert [row["revision"] for row in rows if row["status"] == "failed"] == [aged.side]
    assert [row["environment"] for row in rows if row["status"] == "unbuilt"] == ["conda-py3.6-six"]
    assert {row["revision"] for row in rows if row["gone"] == "True"} == {MISSING}

    aged.configure(opwatch={"site": "opwatch"})
    aged.write("asv_bench/index.html", "Their own page")
    aged.asv("publish", "--no-pull")
    assert aged.has_our_site()
    assert (aged.folder / "index.html").read_text() == "Their own page"
    assert first in json.loads((aged.html / "index.json").read_text())["revision_to_hash"].values()
    assert aged.stored_files() == before

    aged.opwatch("track", "--machine", "old", expect=2)
    assert "Run `asv update`" in aged.output
    assert aged.stored_files().keys() == before.keys()


def test_gh_pages_commits_our_site_at_the_top_of_the_branch(aged):
    shutil.move(aged.results, aged.root / "results")
    aged.configure(repo=".", opwatch={"site": "opwatch"})
    for name in ("asv.conf.json", "quick_environment.py"):
        shutil.move(aged.folder / name, aged.root)
    aged.run(BIN / "asv", "gh-pages", "--no-push")
    assert {"index.html", "opwatch", "graphs"} <= set(aged.git("ls-tree", "--name-only", "gh-pages").split())


def test_the_list_of_an_early_asv_is_read(aged):
    aged.write("asv_bench/results/benchmarks.json", json.dumps({"m.time_a": {"name": "m.time_a"}, "version": 1}))
    assert [float(row["value"]) for row in aged.rows() if row["ended"] == "False"] == [1, 3]


def test_a_new_value_keeps_the_other_cases_of_a_result_that_has_no_version(aged):
    entry = json.loads((aged.results / "benchmarks.json").read_text())["m.track_b"] | {"version": "new"}
    aged.write("asv_bench/results/benchmarks.json", json.dumps({"m.track_b": entry, "version": 2}))
    case, _ = load_suite(aged.results).cases
    results = load_results(aged.results / f"old/{aged.commits[3][:8]}-virtualenv-py3.6-six.json")
    add_measurement(results, Measurement(case, value=5), [], False, False)
    assert stored_values(results, case.benchmark) == {"m.track_b(1)": 5, "m.track_b(2)": 0}


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"site": "ours"}, "'opwatch' or 'asv'"), ({"site": "asv", "framework": "numpy"}, "its own benchmarks")],
)
def test_a_site_that_can_not_be_published_is_refused(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "asv.conf.json").write_text(json.dumps({"version": 1, "repo": ".", "opwatch": settings}))
    with pytest.raises(OpwatchError, match=message):
        open_project()


def test_asv_run_existing_passes_over_a_commit_that_the_repository_has_lost(tmp_path):
    theirs = Theirs(tmp_path)
    theirs.asv("run", "HEAD~2..HEAD", "--bench", "track_size")
    theirs.git("reset", "--hard", "HEAD~1")
    theirs.git("reflog", "expire", "--expire=now", "--all")
    theirs.git("gc", "--prune=now")
    (lost,) = theirs.results.glob(f"*/{theirs.commits[3][:8]}-*.json")
    before = lost.read_bytes()
    theirs.asv("run", "EXISTING", "--bench", "track_size")
    assert f"keeping its results: {theirs.commits[3][:8]}" in theirs.output
    assert "(1 commits * " in theirs.output
    assert lost.read_bytes() == before
