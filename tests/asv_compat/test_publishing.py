"""Our publishing against stock `asv publish`, which runs in a process that has no plugin."""

import itertools
import json
import math
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from asv.config import Config
from git_graphs import START, Repo, line

from opwatch.asv_compat import result_arrays, step_detection
from opwatch.asv_compat.publishing import publish_asv_site
from opwatch.builds.histories.asv_repo import config_using
from opwatch.model.suite import Suite

PARAMS = {
    "a.time_grid": [["1", "2", "3"], ["'x'", "'y'"]],
    "a.time_line": [["10", "20"]],
    "b.time_plain": [],
    "b.track_signed": [],
    "c.time_muted": [["1"]],
    "c.time_never": [],
    "c.time_once": [],
}
ENTRIES = {
    name: {"name": name, "params": params, "param_names": list("pq")[: len(params)], "version": "new"}
    | {"type": "time", "unit": "seconds"}
    for name, params in PARAMS.items()
}
SUITE = Suite.from_asv("benchmarks", ENTRIES.values())
COLUMNS = ["result", "params", "version", "started_at", "stats_ci_99_a", "stats_ci_99_b"]
# The second environment differs from the first only in its name, so asv averages the two.
SETUPS = [
    ("one", "env", {"numpy": "1"}, {}),
    ("one", "twin", {"numpy": "1"}, {}),
    ("one", "other", {"numpy": None}, {"THREADS": "2"}),
    ("two", "env", {}, {}),
]
MAIN, SIDE = 50, 8
PUBLISHER = """
from asv import util
from asv.publishing import OutputPublisher

class Dump(OutputPublisher):
    name, button_label, description = "dump", "Dump", "Everything that a publisher can see"

    @classmethod
    def publish(cls, conf, repo, benchmarks, graphs, revisions):
        seen = {path: [graph.params, graph.get_data(), graph.get_steps()] for path, graph in graphs}
        added = graphs.get_graph("added", {"machine": "none"})
        added.add_data_point(1, 2.0)
        added.save(conf.html_dir)
        util.write_json(conf.html_dir + "/dump.json", [seen, revisions, sorted(benchmarks)])
"""


class Untidy:
    """A project with two branches, a tag off both, and results that have every flaw that we know of."""

    def __init__(self, folder, seed):
        self.folder, self.rng, self.repo = folder, np.random.default_rng(seed), Repo(folder / "repo")
        parents = [*line(MAIN), (30,), *((MAIN + n,) for n in range(SIDE - 1)), (5,), (6,)]
        refs = {"heads/main": MAIN - 1, "heads/side": MAIN + SIDE - 1, "tags/v1": 10, "tags/off": MAIN + SIDE}
        self.commits = self.repo.grow(parents, refs | {"heads/unlisted": MAIN + SIDE + 1})
        self.config = {
            "version": 1,
            "project": "untidy",
            "repo": str(self.repo.folder),
            "branches": ["main", "side"],
            "results_dir": str(folder / "results"),
            "show_commit_url": "commit/",
            "regressions_thresholds": {r"a\.time_grid\(1": 0.6, ".*@side": 0.01},
            "regressions_first_commits": {r"a\.time_line": self.commits[20], r"c\.time_muted": None},
        }
        self.write("results/benchmarks.json", {**ENTRIES, "version": 2})
        for machine in ("one", "two"):
            self.write(f"results/{machine}/machine.json", {"machine": machine, "version": 1})
        self.steps = {name: np.array([self.rng.integers(3, 30), 40]) for name in PARAMS}
        for index, setup in itertools.product(range(len(self.commits)), SETUPS):
            if index != MAIN - 1 and self.rng.random() < (0.2 if setup[1] == "twin" else 0.9):
                self.store(index, *setup)
        (folder / "results/one/damaged-env.json").write_text('{"results": ')
        self.write("results/two/misplaced.json", json.loads(next(folder.glob("results/one/*-other.json")).read_text()))

    def write(self, path, data):
        (self.folder / path).parent.mkdir(exist_ok=True)
        (self.folder / path).write_text(json.dumps(data))

    def store(self, index, machine, environment, params, variables):
        names = [name for name in PARAMS if self.rng.random() < 0.95]
        stored = {
            "version": 2,
            "commit_hash": self.commits[index],
            "date": (START + index) * 1000,
            "env_name": environment,
            "params": {"machine": machine, **params},
            "env_vars": variables,
            "python": "3",
            "requirements": {},
            "result_columns": COLUMNS,
            "results": {name: self.row(name, index) for name in names} | {"gone.time_it": [[1.0], []]},
        }
        self.write(f"results/{machine}/{self.commits[index][:8]}-{environment}.json", stored)

    def row(self, name, index):
        rng, params = self.rng, PARAMS[name]
        if name == "a.time_grid" and index < 12:
            params = [["3", "0", "1"], ["'y'", "'x'"]]
        version = str(rng.choice(["new", "old", ""], p=[0.85, 0.05, 0.1])) or None
        if rng.random() < 0.03 or name == "c.time_never" or (name == "c.time_once" and index != 7):
            return [None, params, version]
        level = 1.5 ** (index >= self.steps[name]).sum() * (-1 if name == "b.track_signed" else 1e-5)
        values = level * rng.lognormal(0, 0.02, math.prod(map(len, params)))
        widths = abs(values) * rng.choice([0.02, 0.03, 0, math.inf], len(values), p=[0.5, 0.4, 0.05, 0.05])
        results = [rng.choice([one, None, math.nan], p=[0.92, 0.04, 0.04]) for one in values.tolist()]
        started = (START + 1000 + index) * 1000 if rng.random() < 0.8 else None
        row = [results, params, version, started, (values - widths).tolist(), (values + widths).tolist()]
        return row if rng.random() < 0.8 else row[:4]

    def stock(self, *args, **config):
        self.write("asv.conf.json", {**self.config, "html_dir": "stock", **config})
        self.run("-m", "asv", "publish", "--no-pull", *args)
        return self.folder / "stock"

    def run(self, *args):
        done = subprocess.run([sys.executable, *args], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def ours(self, range_spec=None):
        conf = Config.from_json({**self.config, "html_dir": str(self.folder / "ours")})
        self.detected = publish_asv_site(config_using(self.repo.history(), conf), range_spec, SUITE)
        return self.folder / "ours"


def contents(site):
    """Without the time of publishing, and without the orders that stock asv takes from a set."""
    files = {str(path.relative_to(site)): json.loads(path.read_text()) for path in site.rglob("*.json")}
    del files["info.json"]["timestamp"]
    files["regressions.json"]["regressions"].sort(key=lambda one: one[:2])
    entries = ElementTree.parse(site / "regressions.xml").findall("{*}entry")
    files["regressions.xml"] = sorted(ElementTree.tostring(entry).strip() for entry in entries)
    return files


def assert_same(ours, stock):
    ours, stock = contents(ours), contents(stock)
    assert stock["regressions.xml"]
    assert ours.keys() == stock.keys()
    for name in stock:
        if re.match(r"graphs.summary\b", name):
            # NumPy's powers may differ from Python's in the last digit.
            np.testing.assert_allclose(np.array(ours[name], float), np.array(stock[name], float), rtol=1e-13)
        else:
            assert ours[name] == stock[name], name


def test_the_files_are_those_of_stock_asv_before_and_after_a_new_revision(tmp_path):
    project = Untidy(tmp_path, 0)
    assert_same(project.ours(), project.stock())
    project.store(MAIN - 1, *SETUPS[0])
    assert_same(project.ours(), project.stock())


def test_a_range_leaves_out_what_stock_asv_does(tmp_path):
    project = Untidy(tmp_path, 2)
    assert_same(project.ours("v1..main"), project.stock("v1..main"))


def test_the_ways_of_a_large_site_give_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setattr(step_detection, "SOLVER_ONLY_POINTS", 0)
    monkeypatch.setattr(result_arrays, "_BYTES_FOR_ONE_PROCESS", 0)
    project = Untidy(tmp_path, 3)
    assert_same(project.ours(), project.stock())


def test_another_plugins_publisher_sees_the_same_graphs(tmp_path):
    project = Untidy(tmp_path, 4)
    (tmp_path / "dump.py").write_text(PUBLISHER)
    stock = project.stock(plugins=[".dump"])
    # In a process of its own, because asv runs every publisher that has ever been defined.
    project.run(
        "-c",
        "import dump; from asv.config import Config; from opwatch.model.suite import Suite;"
        "from opwatch.asv_compat.publishing import publish_asv_site;"
        "conf = Config.load('asv.conf.json'); conf.html_dir = 'ours';"
        f"publish_asv_site(conf, None, Suite.from_asv('benchmarks', {list(ENTRIES.values())}))",
    )
    assert (stock / "dump.json").exists()
    assert_same(tmp_path / "ours", stock)


@pytest.mark.parametrize(
    "params", [{"machine": "two"}, {"machine": "one", "numpy": None, "env-THREADS": "2"}], ids=["lacking", "null"]
)
def test_plateaus_are_those_of_the_first_branch(tmp_path, params):
    project = Untidy(tmp_path, 5)
    project.ours()
    case = next(case for case in SUITE.cases if case.name == "a.time_line(20)")
    plateaus = project.detected.plateaus(case, params)
    assert plateaus[-1].level == pytest.approx(2.25e-5, rel=0.05)
    # The second step comes after the side branch has left.
    assert plateaus[-1].first_commit in project.commits[40:44]
    assert project.detected.plateaus(case, {"machine": "unknown"}) == []


def test_values_that_would_stop_stock_asv_stop_nothing(tmp_path):
    project = Untidy(tmp_path, 6)
    for path, value in zip(sorted(tmp_path.glob("results/two/*-env.json")), ["text", [1], math.inf], strict=False):
        stored = json.loads(path.read_text())
        stored["results"]["b.time_plain"] = [[value], []]
        path.write_text(json.dumps(stored))
    assert contents(project.ours())["regressions.xml"]
