"""Made-up packages, whose times are known, through the real commands and the real uv."""

import ast
import json
import subprocess
import sys

import pytest
from chainer_repository import ROOT
from made_up_wheels import write_wheel
from own_work_support import Desk
from uv import find_uv_bin

from opwatch.builds.configured import configured
from opwatch.builds.targets import InterpreterTarget
from opwatch.contract import envvars
from opwatch.contract.own_work import Recording
from opwatch.own_work.replays import _as_recorded
from opwatch.own_work.settings import SideSettings

pytestmark = pytest.mark.real
SCRIPT = "import front, steady\n\ndef step():\n    front.work(); steady.work()\n"
QUICK = ("--script", "run.py:step", "--metric", "time", "--factor", 1.6, "--json", "report.json")


def working(size, imports=""):
    return f"{imports}\ndef work():\n    sum(range({size}))\n"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version, size in {"1.0": 2000, "1.1": 2000, "1.3": 40000, "1.4": 40000}.items():
        files = {"front.py": working(size, "import front_core\ntry: import made_up_backend\nexcept ImportError: pass")}
        write_wheel(folder, "front", version, f"front_core=={version}", "shared", files=files)
        write_wheel(folder, "front_core", version)
    (folder / "front-1.2.tar.gz").touch()
    write_wheel(folder, "made_up_backend", "7")
    for version in ("1.0", "2.0"):
        write_wheel(folder, "steady", version, files={"steady.py": working(1000)})
        write_wheel(folder, "shared", version)
        write_wheel(folder, "unused", version)
    write_wheel(folder, "steady", "1.1", files={"steady.py": working(1000)})
    return folder


@pytest.fixture
def desk(tmp_path, wheels, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    desk = Desk(tmp_path / "desk")
    desk.write("run.py", SCRIPT)
    return desk


def report_of(desk):
    return json.loads((desk.folder / "report.json").read_text())


def virtualenv(folder, wheels, *requirements):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "--no-cache", "--no-index", "-f", wheels, "-p", folder]
    subprocess.run([*install, *requirements], check=True)
    return folder


def files_in(folder):
    kept = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in kept}


def test_the_package_is_inferred_and_what_moves_with_it_is_reported(desk):
    desk.run("bisect", "1.0", "1.4", *QUICK)
    (step,) = report_of(desk)["steps"]
    assert (step["package"], step["after"], step["commit"]) == ("front", "1.1", "1.3")
    assert (step["kind"], step["passed_over"]) == ("range", ["1.2"])
    assert step["cases"][0]["also_changed"] == ["front_core 1.1 to 1.3"]
    assert "1.1..1.3  front, somewhere in this range" in desk.output
    assert "Leaving out front 1.2" in desk.output and "lack of a wheel" in desk.output
    assert step["source"]["command"].split("opwatch ")[1].startswith("bisect 1.1 1.3 --package front --script")


@pytest.mark.slow
def test_releases_that_two_packages_have_are_refused_until_one_is_named(desk):
    desk.run("compare", "1.0", "1.1", *QUICK, expect=2)
    assert "front or steady" in desk.output and "--package" in desk.output
    desk.run("bisect", "1.0", "1.1", "--package", "steady", *QUICK)
    (ends,) = report_of(desk)["ends"]
    assert ends["verdict"] == "same"
    assert f"same, {ends['ratio']:#.3g}" in desk.output and "opwatch bisect OLD_VENV NEW_VENV" in desk.output


def test_two_environments_give_the_package_and_its_release_and_stay_as_they_were(desk, wheels, tmp_path):
    (private := tmp_path / "private").mkdir()
    write_wheel(private, "ours", "9", files={"ours.py": ""})
    desk.write("run.py", f"import ours\n{SCRIPT}")
    pins = {"old": ("front==1.0", "steady==1.0", "unused==1.0"), "new": ("front==1.4", "steady==2.0", "unused==2.0")}
    sides = [
        virtualenv(tmp_path / name, wheels, *pins[name], "made_up_backend", *private.glob("*.whl")) for name in pins
    ]
    before = list(map(files_in, sides))
    desk.run("bisect", *sides, *QUICK)
    report = report_of(desk)
    assert [(step["package"], step["commit"]) for step in report["steps"]] == [("front", "1.3")]
    assert report["rest"][0]["verdict"] != "slower" and report["builds"] <= 4
    assert "the new unused" not in desk.output
    assert "--with made-up-backend==7" in report["steps"][0]["source"]["command"]
    assert list(map(files_in, sides)) == before


@pytest.mark.slow
def test_the_command_that_goes_on_holds_no_package_that_the_release_has_to_move(desk, tmp_path):
    (more := tmp_path / "more").mkdir()
    for version, needs in {"1": (), "2": ("helper==1",), "3": ("helper>=2",)}.items():
        code = working(40000, "import helper") if needs else working(2000)
        write_wheel(more, "works", version, *needs, files={"works.py": code})
        write_wheel(more, "helper", version, files={"helper.py": ""})
        desk.write(f"{version}.txt", f"--find-links {more}\nworks=={version}\nsteady==1.0")
    desk.write("run.py", SCRIPT.replace("front", "works"))
    desk.run("bisect", "1.txt", "3.txt", *QUICK)
    (step,) = report_of(desk)["steps"]
    assert step["source"]["command"].endswith("--with steady==1.0") and "helper" not in step["source"]["command"]
    assert (step["kind"], step["is_one_revision"]) == ("range", True)
    assert "2  works 2, or what changed with it" in desk.output


def test_a_release_that_no_imported_package_has_is_named(desk):
    desk.run("compare", "1.4", "1.9", *QUICK, expect=2)
    assert "1.4 is a release of front. 1.9 is a release of none of them." in desk.output


@pytest.mark.slow
def test_where_the_time_goes_is_tried_first_though_only_the_first_call_has_changed(desk, tmp_path):
    (more := tmp_path / "more").mkdir()
    for version, seconds in {"1": 0.01, "2": 0.2}.items():
        code = f"import functools, time\nwarm = functools.cache(lambda: time.sleep({seconds}))\n"
        write_wheel(more, "works", version, files={"works.py": code + "def work(): warm(), sum(range(20000))"})
        write_wheel(more, "also", version, files={"also.py": "import works"})
        desk.write(f"{version}.txt", f"--find-links {more}\nworks=={version}\nalso=={version}")
    desk.write("run.py", "import also\ndef step():\n    also.works.work()")
    desk.run("bisect", "1.txt", "2.txt", "--script", "run.py:step", "--factor", 1.6, "--json", "report.json")
    assert "it loads works, also" in desk.output
    assert [step["package"] for step in report_of(desk)["steps"]] == ["works"]


def test_a_commit_gets_the_extras_that_are_asked_for_and_those_that_they_include(desk, tmp_path, monkeypatch):
    pyproject = """
        build-system = {requires = ["flit_core"], build-backend = "flit_core.buildapi"}
        [project]
        name = "ours"
        version = "1"
        description = ""
        optional-dependencies = {all = ["ours[fast]"], fast = ["made_up_backend"], other = ["nowhere-to-be-found"]}
    """
    repository = Desk(tmp_path / "repository")
    repository.write("pyproject.toml", pyproject, ours=working(2000, "__import__('made_up_' + 'backend')"))
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run([*git, *words], cwd=repository.folder, check=True)
    desk.write("run.py", "from ours import work as step")
    monkeypatch.delenv("PIP_NO_INDEX")
    desk.run("compare", "main", "main", "--package", "ours", "--repo", repository.folder, "--with", "ours[all]", *QUICK)
    assert report_of(desk)["cases"][0]["verdict"] == "same"


def test_two_requirements_files_are_compared_and_a_checkout_beside_the_script_hides_neither(desk):
    desk.write("old.txt", "front==1.1\nsteady", front=working(1))
    desk.write("new.txt", "front==1.3\nsteady")
    desk.run("compare", "old.txt", "new.txt", *QUICK, expect=1)
    assert "front 1.1 to 1.3" in desk.output
    assert report_of(desk)["cases"][0]["profile"][0]["file"] == "front.py"


@pytest.mark.slow
def test_a_package_that_is_slow_only_with_another_is_found_from_two_files(desk, tmp_path):
    (more := tmp_path / "more").mkdir()
    for version, size in {"1": 1, "2": 20}.items():
        write_wheel(more, "left", version, files={"left.py": f"SIZE = {size}"})
        write_wheel(more, "right", version, files={"right.py": f"SIZE = {size}"})
        desk.write(f"{version}.txt", f"--find-links {more}\nleft=={version}\nright=={version}")
    desk.write("run.py", "import left, right\ndef step():\n    sum(range(2000 * min(left.SIZE, right.SIZE)))")
    desk.run("hunt", "1.txt..2.txt", *QUICK)
    steps = {step["package"]: (step["commit"], step["together_with"]) for step in report_of(desk)["steps"]}
    assert steps == {"left": ("2", ["right"]), "right": ("2", ["left"])}
    assert "It takes left together with the new right" in desk.output and "can't be searched" not in desk.output


def test_a_misspelt_file_is_not_taken_for_a_release(desk):
    desk.run("compare", "old.txt", "../new", *QUICK, expect=2)
    assert desk.output == "There is no file, virtual environment or release named old.txt.\n"


@pytest.mark.slow
def test_each_environment_runs_its_own_programs(desk, wheels, tmp_path):
    sides = [virtualenv(tmp_path / version, wheels, f"front=={version}") for version in ("1.1", "1.3")]
    program = "import front\nfor _ in range(300): front.work()"
    statement = f"subprocess.run(['python', '-c', {program!r}], check=True); None"
    desk.run("compare", *sides, "--setup", "import subprocess", "--stmt", statement, *QUICK[2:], expect=1)
    assert report_of(desk)["cases"][0]["ratio"] > 2


def test_a_setting_of_one_side_is_measured_and_named_without_its_secret(desk):
    token = "ghp_" + "a1B2" * 9
    settings = "--head-env", "SCALE=5", "--head-env", f"API_TOKEN={token}", "--base-setup", "size //= 4"
    setup = "import os; size = 4000 * int(os.environ.get('SCALE', 1))"
    desk.run(
        "compare",
        "same",
        "same",
        "--setup",
        setup,
        "--stmt",
        "sum(range(2000, 2000 + size)); None",
        *settings,
        *QUICK[2:],
        expect=1,
    )
    report = report_of(desk)
    assert 10 < report["cases"][0]["ratio"] < 40
    assert report["setups"][0]["base_settings"] == ["size //= 4"] and "SCALE=5" in report["setups"][0]["head_settings"]
    assert "--head-env SCALE=5" in report["cases"][0]["command"]
    assert token not in desk.output + json.dumps(report)


def test_a_variable_that_only_a_wrapper_sets_is_named(desk):
    desk.write("wrapped", f'#!/bin/sh\nOMP_NUM_THREADS=3 exec {sys.executable} "$@"\n')
    (desk.folder / "wrapped").chmod(0o755)
    desk.run("compare", sys.executable, "./wrapped", "--stmt", "sum(range(5000))", *QUICK[2:])
    assert report_of(desk)["setups"][0]["head_settings"] == ["OMP_NUM_THREADS=3"]
    assert "not limited" not in desk.output


@pytest.mark.slow
def test_a_search_blames_the_setting_if_nothing_else_differs(desk):
    statement = "--stmt", "sum(range(size))", "--base-setup", "size = 2000", "--head-setup", "size = 20000"
    desk.run("bisect", "same", "same", *statement, *QUICK[2:])
    assert [(step["after"], step["commit"]) for step in report_of(desk)["steps"]] == [("size = 2000", "size = 20000")]


def test_replays_keep_a_flag_that_the_code_sets_around_its_work(desk):
    script = """
        import os, torch
        layer, images = torch.nn.Conv2d(8, 8, 3), torch.randn(2, 8, 32, 32)
        def step():
            with torch.no_grad(), torch.backends.mkldnn.flags(enabled="PLAIN" not in os.environ):
                return layer(images)
    """
    code = "from benchmarks._recording.torch_calls import *; import model, torch\n"
    code += "(it := TorchDispatcher(torch)).record(model.step, {}, Tally()); exec(it.flags())\n"
    code += "print(torch.backends.mkldnn.enabled)"
    desk.write("model.py", script)
    environ = {"PLAIN": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], cwd=desk.folder, env=environ, capture_output=True, text=True)
    assert done.stdout.split() == ["False"], done.stderr
    side = configured(InterpreterTarget("python"), **SideSettings(setup="a = 1").for_worker([], ast.parse(""), True))
    replayed = _as_recorded(side, Recording((), {}, threads=2, flags="b = 2")).variables
    assert (json.loads(replayed[envvars.SETUP])["early"], replayed["OMP_NUM_THREADS"]) == ("a = 1\nb = 2", "2")
