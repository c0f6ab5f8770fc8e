"""`--tier wide`, the options that select variants, `--threads` and `sweep`, on real NumPy."""

import csv
import io
import shlex
import sys

import pytest
from browser import CHROMIUM, chromium
from support import Workspace

pytestmark = pytest.mark.real

# Only float64 is slower in the head, or whatever needs several threads.
MINE = """
import os, time
import numpy as np
from ._harness import Case, Operator

IS_HEAD = np.__version__ in ("2.1.3", "2.5.5")

def doubled(xp, x, note=""):
    time.sleep(0.002 if IS_HEAD and x.dtype == np.float64 else 0.0005)
    return x + x

class Doubled(Operator):
    cases = [Case((8, 8))]
    reference = lambda x: 2 * x
    xp = doubled

def spread(xp, x):
    time.sleep(0.002 / (1 if IS_HEAD else int(os.environ["OMP_NUM_THREADS"])))
    return x + x

class Spread(Doubled):
    xp = spread

def steep(xp, x):
    time.sleep(0.02 if x.size > 100 else 0.0002)
    return x + x + (x.size == 3)

class Steep(Doubled):
    xp = steep
"""
SIDES = ("2.0.2", "2.1.3") if sys.version_info < (3, 13) else ("2.5.4", "2.5.5")


@pytest.fixture(scope="module")
def project(tmp_path_factory, env_dir):
    workspace = Workspace(tmp_path_factory.mktemp("wide"), env_dir, "numpy")
    workspace.write("mine.py", MINE)
    return workspace


def arguments_of(command):
    """The variables that may come first are set here already."""
    words = shlex.split(command)
    return words[words.index("opwatch") + 1 :]


@pytest.mark.slow
def test_a_users_operator_gets_variants_and_the_slow_one_is_found(project):
    report = project.report("compare", *SIDES, "--op", "doubled", "--tier", "wide", "--factor", "1.5", expect=1)
    slower = [case for case in report["cases"] if case["verdict"] == "slower"]
    assert {(case["dtype"], case["layout"], case["mode"]) for case in slower} == {
        ("float64", "contiguous", "train"),
        ("float64", "strided", "train"),
    }
    assert "doubled: up to" in project.output and "only float64" in project.output
    again = project.report(*arguments_of(slower[0]["command"]), expect=1)
    assert [case["name"] for case in again["cases"]] == [slower[0]["name"]]


def test_a_lost_parallel_speed_up_is_found_only_with_threads(project):
    arguments = ("compare", *SIDES, "--op", "spread", "--tier", "standard", "--metric", "time", "--factor", "1.3")
    assert project.report(*arguments)["setups"][0]["threads"] == 1
    [case] = project.report(*arguments, "--threads", "2", expect=1)["cases"]
    assert case["command"].startswith("OPWATCH_THREADS=2 ")


@pytest.mark.slow
def test_a_standard_run_keeps_the_series_of_variants(project):
    def stored():
        return {row["name"] for row in csv.DictReader(io.StringIO(project.run("opwatch", "export"))) if row["value"]}

    project.run("opwatch", "track", f"{SIDES[0]}^!", "--op", "doubled", "--tier", "wide", "--dtype", "float16")
    assert stored() == {"mine.Doubled.time_forward_variant('8x8 float16', 'cpu')"}
    output = project.run(
        "opwatch", "track", f"{SIDES[0]}^!", "--op", "doubled", "--tier", "standard", "--metric", "time"
    )
    assert "ends" not in output
    assert len(stored()) == 2
    assert "No selected case" in project.run("opwatch", "export", "--threads", "2", expect=2)


def test_a_mode_implies_the_wide_tier(project):
    cases = project.report("list", "--framework", "torch", "--op", "relu", "--mode", "compile", "--pass", "forward")
    assert {(case["mode"], case["pass"], case["tier"]) for case in cases["cases"]} == {("compile", "forward", "wide")}


def test_a_sweep_on_one_build_gives_throughput_and_cliffs(project):
    files = ("--markdown", "a.md", "--html", "a.html")
    report = project.report(
        "sweep", "steep", sys.executable, "--shape", "10x10,11x10", "--dtype", "float32,float64", *files
    )
    assert [(case["shape"], case["dtype"], case["bytes"]) for case in report["cases"]] == [
        ([10, 10], "float32", 800),
        ([10, 10], "float64", 1600),
        ([11, 10], "float32", 880),
        ([11, 10], "float64", 1760),
    ]
    for case in report["cases"]:
        assert case["seconds_interval"][0] <= case["seconds"] <= case["seconds_interval"][1]
        assert case["gb_per_s"] == pytest.approx(case["bytes"] / case["seconds"] / 1e9)
    assert [cliff["case"] for cliff in report["cliffs"]] == [case["name"] for case in report["cases"][2:]]
    assert "| ` 11x10 ` | ` float32 ` |" in (project.folder / "a.md").read_text()
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH, or CHROMIUM set")
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto((project.folder / "a.html").as_uri())
        points = ["10x10 float32", "11x10 float32", "10x10 float64", "11x10 float64"]
        assert page.locator("svg .point").all_text_contents() == points
        assert not errors


def test_a_paired_sweep_gives_verdicts_and_keeps_text_as_text(project):
    grid = ("--dtype", "float32,float64", "--set", "note=<b>|x", "--factor", "1.5", "--html", "b.html")
    report = project.report("sweep", "doubled", *SIDES, *grid, expect=1)
    assert [case["verdict"] for case in report["cases"]] == ["same", "slower"]
    assert "<b>|" not in (project.folder / "b.html").read_text()
    again = project.report(*arguments_of(report["cases"][1]["command"]), expect=1)
    assert [case["name"] for case in again["cases"]] == [report["cases"][1]["name"]]


def test_a_sweep_checks_its_cases(project):
    report = project.report("sweep", "steep", sys.executable, "--shape", "3,4", expect=3)
    assert [(case["verdict"], bool(case["seconds"])) for case in report["cases"]] == [("broken", False), (None, True)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["relu", "--shape", "1000000x1000000"], "GB of memory"),
        (["relu", "--shape", ",".join(map(str, range(1, 300)))], "299 points"),
        (["relu", "--shape", "8x0"], "not a shape"),
        (["relu", "--dtype", "float33"], "float33"),
        (["doubled", "--set", "nite=1"], "no parameter 'nite'"),
        (["relu", "--pass", "backward"], "no backward pass"),
        (["relu", "--shape", "8", "--layout", "transposed"], "at least 2 axes"),
        (["dubled"], "Did you mean 'doubled'"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_built(project, arguments, message):
    assert message in project.run("opwatch", "sweep", arguments[0], "no-such-release", *arguments[1:], expect=2)
