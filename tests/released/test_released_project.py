"""A project that the release made goes on measuring into the same series.

samples/project is what `opwatch init` wrote, a file of operators, and what `opwatch track 2.0.2..2.1.0` then stored.
Its benchmarks.json is cut down to the benchmarks that have results. samples/export.csv is its `opwatch export`.
"""

import csv
import json
import shutil

import pytest
from released_support import NUMPY, PYTHON, SAMPLES, Project, environment_name, release_id, this_machine

pytestmark = pytest.mark.real

with (SAMPLES / "export.csv").open(newline="") as file:
    RELEASED = list(csv.DictReader(file))
# The time of one pass and the memory of the other stand for all four series of each operator.
MEASURED_AGAIN = r"mine\.(GatedTanh|NarrowTanh|Leaky)\.(time_backward|track_forward_memory)|Upsampling2D\.time_forward"


def move_to_this_machine(results):
    """Relabel the results as if the release had measured them on this hardware and Python."""
    (old,) = (path.parent for path in results.glob("*/machine.json"))
    machine = this_machine()
    folder = old.rename(results / machine["machine"])
    for path in list(folder.iterdir()):
        data = json.loads(path.read_text())
        if path.name == "machine.json":
            data |= machine
        elif path.suffix == ".json":
            data |= {"env_name": environment_name(), "python": PYTHON}
            data["params"] |= {**machine, "python": PYTHON, "numpy": NUMPY}
            data["requirements"]["numpy"] = NUMPY
        else:
            data.get("context", {}).get("packages", {})["numpy"] = NUMPY
        path.unlink()
        (folder / path.name.replace(RELEASED[0]["environment"], environment_name())).write_text(json.dumps(data))


def versions_in(project, release):
    name = f"{this_machine()['machine']}/{release_id(release)[:8]}-{environment_name()}.json"
    data = json.loads((project.folder / "results/chainer" / name).read_text())
    return {benchmark: row[data["result_columns"].index("version")] for benchmark, row in data["results"].items()}


@pytest.fixture(scope="module")
def project(tmp_path_factory, env_dir):
    """With one more release measured. No step is as large as this factor, so no stored point is measured again."""
    folder = shutil.copytree(SAMPLES / "project", tmp_path_factory.mktemp("released") / "project")
    (folder / "env").symlink_to(env_dir)
    move_to_this_machine(folder / "results/chainer")
    project = Project(folder)
    selection = ("--tier", "smoke", "--device", "cpu", "--bench", MEASURED_AGAIN)
    project.run("opwatch", "track", "v3.5.0^!", *selection, "--factor", "1000")
    return project


@pytest.fixture(scope="module")
def rows(project):
    return project.exported()


def test_export_keeps_its_columns_in_their_places(rows):
    assert list(rows[0])[: len(RELEASED[0])] == list(RELEASED[0])


def test_every_old_point_is_exported_as_it_was(rows):
    now = {(row["revision"], row["name"]): row for row in rows}
    for old in RELEASED:
        expected = old | {"machine": this_machine()["machine"], "environment": environment_name()}
        assert {key: now[old["revision"], old["name"]][key] for key in old} == expected


def test_new_points_join_the_old_series(project, rows):
    def series(release):
        own = (row for row in rows if row["revision"] == release and row["status"] == "measured")
        return {(row["name"], row["machine"], row["environment"]) for row in own if float(row["value"]) > 0}

    assert len(series("3.5.0") & series("2.1.0")) == 7
    new, old = versions_in(project, "3.5.0"), versions_in(project, "2.1.0")
    assert len(new.items() & old.items()) == 7


def test_the_site_draws_old_and_new_points_as_one_line(project):
    (graph,) = project.folder.glob("html/chainer/graphs/*/**/machine-*/**/mine.GatedTanh.time_backward.json")
    assert [values[0] > 0 for _, values in json.loads(graph.read_text())] == [True] * 3
    tags = json.loads((project.folder / "html/chainer/index.json").read_text())["tags"]
    assert tags.keys() >= {"v2.0.2", "v2.1.0", "v3.5.0"}


def test_stored_files_keep_their_names(project):
    machine, new = this_machine()["machine"], f"{release_id('3.5.0')[:8]}-{environment_name()}"
    own = {f"{machine}/{name}" for name in ("machine.json", f"{new}.json", f"{new}.opwatch")}
    assert project.files("results/chainer") >= {"benchmarks.json", "releases.opwatch", *own}
