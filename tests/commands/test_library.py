"""A library on top of a fixed framework: real builds of a pure-Python one and of a C extension."""

import textwrap

import pytest
from asv.config import Config
from c_library import C_KERNELS, C_SOURCE, FORWARD, SETUP, Library
from click.testing import CliRunner

from opwatch.cli.project import init
from opwatch.project.project import Project
from opwatch.system.errors import OpwatchError

PYPROJECT = """
    [build-system]
    requires = ["setuptools>=61", "chainer"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "fast-roi-kernels"
    version = "1.0"
    dependencies = ["chainer>=99", "iniconfig"]
    [project.optional-dependencies]
    never = ["numpy>=99"]
"""
POOL = """
    import time

    import chainer.functions as F
    import iniconfig


    def roi_pool(x, rois, bins):
        {before}
        return F.roi_pooling_2d(x, rois, bins, bins, 1.0){after}
"""
KERNELS = """
    import fastroi

    from .roi import BINS, RoiPooling2D


    class Mine(RoiPooling2D):
        chainer = lambda F, x, rois: fastroi.roi_pool(x, rois, BINS)
"""


def pool(before="", after=""):
    return {"fastroi/__init__.py": POOL.format(before=before, after=after)}


@pytest.fixture(scope="module")
def fastroi(tmp_path_factory, env_dir):
    library = Library(tmp_path_factory.mktemp("fastroi"))
    library.commit("empty", {"pyproject.toml": PYPROJECT, "fastroi/__init__.py": ""})
    library.commit("good", pool())
    library.commit("unbuildable", {"pyproject.toml": "[build-system"})
    library.commit("mended", {"pyproject.toml": PYPROJECT})
    library.commit("slow", pool(before="time.sleep(0.02)"))
    library.init(env_dir, "--framework", "chainer", "--package", "fastroi")
    assert "fastroi on chainer 7.8.1" in library.output
    assert "no benchmark of fastroi yet" in library.run("opwatch", "list")
    library.write("kernels.py", KERNELS)
    return library


@pytest.mark.real
def test_compare_finds_the_slowdown_in_the_librarys_cases_alone(fastroi):
    report = fastroi.report("compare", "good", "slow", *FORWARD, expect=1)
    assert [(case["name"].partition("(")[0], case["verdict"]) for case in report["cases"]] == [
        ("kernels.Mine.time_forward", "slower")
    ]
    assert "(fastroi 1.0)" in fastroi.output
    for site in (fastroi.config["env_dir"] / "builds").glob("fastroi-*/site"):
        assert [path.name for path in site.iterdir() if path.is_dir() and "." not in path.name] == ["fastroi"]
    assert not list((fastroi.config["env_dir"] / "dependencies").glob("*/*/chainer*"))


@pytest.mark.real
@pytest.mark.slow
def test_bisect_passes_over_a_commit_that_does_not_build(fastroi):
    output = fastroi.run("opwatch", "bisect", "good", "slow", *FORWARD)
    assert f"{fastroi.git('rev-parse', 'slow')[:8]}  slow" in output
    assert "in roi_pool (fastroi/__init__.py" in output
    assert "pyproject.toml can't be read" in output


@pytest.mark.real
def test_a_head_that_lacks_the_function_is_broken(fastroi):
    report = fastroi.report("compare", "good", "empty", *FORWARD, expect=3)
    assert "has no attribute 'roi_pool'" in report["cases"][0]["reason"]


@pytest.mark.real
def test_list_and_track_know_only_the_library(fastroi):
    assert {case["operator"] for case in fastroi.report("list")["cases"]} == {"roi_pooling_2d"}
    fastroi.run("opwatch", "track", "good^!", *FORWARD)
    (history,) = (fastroi.folder / "results").glob("[!.]*")
    assert history.name.startswith("fastroi-the_library-")
    assert "chainer7.8.1" in fastroi.result_files()[0].name


@pytest.mark.real
@pytest.mark.slow
def test_a_sweep_times_the_librarys_own_kernel(fastroi):
    (case,) = fastroi.report("sweep", "roi_pooling_2d", *FORWARD)["cases"]
    assert (case["name"].partition(".")[0], case["seconds"] > 0.02, case["rounds"]) == ("kernels", True, 5)
    assert "roi_pooling_2d (mine), " in fastroi.output


@pytest.mark.real
def test_versus_shows_a_right_kernel(fastroi):
    cases = fastroi.report("versus", "roi_pooling_2d", "--framework", "chainer", *FORWARD)["cases"]
    assert [(case["variant"], case["against"]) for case in cases] == [
        ("chainer cpu", None),
        ("chainer cpu mine", "chainer cpu"),
    ]
    assert cases[1]["verdict"] == "slower"


@pytest.mark.real
@pytest.mark.slow
def test_versus_refuses_a_wrong_kernel(fastroi):
    (fastroi.repo / "fastroi/__init__.py").write_text(textwrap.dedent(POOL.format(before="", after=" * 1.01")))
    cases = fastroi.report("versus", "roi_pooling_2d", "--framework", "chainer=WORKTREE", *FORWARD, expect=3)["cases"]
    assert cases[1]["seconds"] is None
    assert "Your own code fails or gives a wrong answer in 1 case" in fastroi.output


@pytest.mark.real
def test_a_library_from_outside_the_build_does_not_pass(fastroi, tmp_path):
    (tmp_path / "fastroi.py").write_text(textwrap.dedent(POOL.format(before="", after="")))
    start = fastroi.folder / "benchmarks" / "__init__.py"
    original = start.read_text()
    start.write_text(f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n{original}")
    try:
        output = fastroi.run("opwatch", "compare", "good", "slow", *FORWARD, expect=2)
    finally:
        start.write_text(original)
    assert f"imported from {tmp_path}" in output


@pytest.mark.real
@pytest.mark.slow
def test_a_c_extension_is_built_against_the_fixed_numpy(tmp_path, env_dir):
    library = Library(tmp_path)
    library.commit("good", {"setup.py": SETUP, "crelu.c": C_SOURCE})
    library.init(env_dir, "--framework", "numpy", "--framework-version", "1.26.4", "--package", "c_relu")
    library.write("kernels.py", C_KERNELS)
    assert "it installs crelu, but no c_relu" in library.run("opwatch", "versus", "--framework", "numpy", expect=2)

    library.configure(opwatch=library.config["opwatch"] | {"package": "crelu"})
    (library.repo / "crelu.c").write_text(C_SOURCE.replace("/* more */", "if (PAUSE) usleep(PAUSE);"))
    # The second run would pass too, if it were given the build of the first.
    for pause, exit_code, verdict in ((0, 0, "same"), (2000, 1, "slower")):
        report = library.report("compare", "HEAD", "WORKTREE", *FORWARD, expect=exit_code, CFLAGS=f"-DPAUSE={pause}")
        assert [case["verdict"] for case in report["cases"]] == [verdict]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--framework numpy --package mine", "needs --repo"),
        ("--repo . --package mine", "needs --framework"),
        ("--framework numpy --repo . --package numpy", "That is a framework"),
        ("--framework numpy --repo . --package my-kernels", "such as my_kernels"),
        ("--framework numpy --framework-version 2.0.0", "needs --package"),
    ],
)
def test_init_refuses_bad_input_and_writes_nothing(tmp_path, options, message):
    with pytest.raises(OpwatchError, match=message):
        CliRunner().invoke(init, [str(tmp_path / "new"), *options.split()], catch_exceptions=False)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("repo", "settings", "message"),
    [
        (".", {"package": "mine"}, "needs 'framework' and 'framework_version'"),
        (".", {"framework_version": "2.0.0"}, "needs 'package'"),
        (".", {"package": "mine", "framework_version": ">=2"}, "must be one release"),
        ("releases", {"package": "mine", "framework_version": "2.0.0"}, "must be the git repository of mine"),
    ],
)
def test_a_config_must_fix_the_framework(repo, settings, message):
    with pytest.raises(OpwatchError, match=message):
        Project(Config.from_json({"repo": repo, "opwatch": {"framework": "numpy", **settings}}))
