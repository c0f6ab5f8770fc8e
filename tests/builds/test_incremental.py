"""A neighbouring commit compiles only what changed, and nothing of another commit ever reaches its build."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support import Workspace, wait_for
from tiny_projects import AT_FIRST, LIKE_CUPY, LIKE_NUMPY, LIKE_TORCH, Bench, TinyRepo, evaluate, report_of, wheel_with

from opwatch.builds.source import toolchain
from opwatch.builds.source.build_log import BuildLog
from opwatch.builds.source.ninja import run_generators_again
from opwatch.builds.source.recipes import CupyRecipe, NumpyRecipe, TorchRecipe
from opwatch.builds.source.workspace import outdate_build_output
from opwatch.system.errors import BuildError

pytestmark = pytest.mark.real

KERNEL = {"src/kernel.c": ("return 1", "return 2")}
HEADER = {"include/value.h": ("1", "2")}
EVERY_SOURCE = ["flags.c", "generated.c", "header.c", "kernel.c"]
EXTRA = "int extra(void) { return 1; }\n"
# Benchmarks that store what the build answers.
ANSWERS = """
import torch
def track_kernel():
    return torch.report()["kernel"]
def track_python():
    return torch.report()["python"]
"""


@pytest.fixture
def bench(tmp_path):
    """With the first commit built."""
    bench = Bench(tmp_path, TinyRepo(tmp_path / "repo", LIKE_TORCH), TorchRecipe)
    bench.first_site = bench.build(bench.repo.first)
    return bench


@pytest.mark.slow
def test_track_compiles_nothing_for_a_python_edit_and_measures_each_commits_own_code(tmp_path, env_dir):
    repo = TinyRepo(tmp_path / "repo", LIKE_TORCH)
    python, kernel = repo.change({"torch/__init__.py": ("PYTHON = 1", "PYTHON = 2")}), repo.change(KERNEL)
    project = Workspace(tmp_path / "project", env_dir, "torch", repo=repo.folder, benchmark_dir="own")
    (project.folder / "own").mkdir()
    (project.folder / "own/__init__.py").touch()
    (project.folder / "own/answers.py").write_text(ANSWERS)
    bench = Bench(tmp_path, repo, TorchRecipe)
    for commit, compiled in [(repo.first, EVERY_SOURCE), (python, []), (kernel, ["kernel.c"])]:
        (tmp_path / "calls").write_text("")
        project.run("opwatch", "track", f"{commit}^!", **bench.environ)
        assert bench.compiled == compiled
        # Every run asks the compiler for its version, by preprocessing an empty file.
        assert compiled or all(call.endswith("-E /dev/null") for call in bench.calls)
    assert project.stored() == {
        commit: {"answers.track_kernel": in_c, "answers.track_python": in_python}
        for commit, in_c, in_python in [(repo.first, 1, 1), (python, 1, 2), (kernel, 2, 2)]
    }


def test_each_edit_compiles_only_what_it_affects_going_forth_and_back(bench):
    repo = bench.repo
    assert bench.compiled == EVERY_SOURCE
    kernel, header = repo.change(KERNEL), repo.change(HEADER)
    # The generator reads this comment, and has not told the build tool so.
    marked = repo.change({"src/kernel.c": ("MARK 1", "MARK 2")})
    for commit, changed, compiled in [
        (kernel, {"kernel": 2}, ["kernel.c"]),
        (header, {"kernel": 2, "header": 2}, ["header.c"]),
        (marked, {"kernel": 2, "header": 2, "generated": 2}, ["generated.c", "kernel.c"]),
        (repo.first, {}, ["generated.c", "header.c", "kernel.c"]),
    ]:
        assert (bench.report(commit), bench.compiled) == (AT_FIRST | changed, compiled)
    # Later builds have written over the workspace, and now it is gone.
    assert all(path.stat().st_nlink == 1 for path in bench.first_site.rglob("*.*") if path.is_file())
    shutil.rmtree(bench.workspace.folder)
    assert report_of(bench.first_site) == AT_FIRST | {"commit": repo.first}


def test_python_files_need_no_compiler_and_the_version_is_the_commits_own(bench):
    repo = bench.repo
    edited = repo.change({"torch/__init__.py": ("PYTHON = 1", "PYTHON = 2"), "README.md": "New"})
    renamed = repo.change({"torch/old.py": None, "torch/new.py": ""})
    for commit, changed in [(edited, {"python": 2}), (renamed, {"python": 2, "modules": ["new"]}), (repo.first, {})]:
        site = bench.build(commit)
        assert (report_of(site), bench.calls) == (AT_FIRST | changed | {"commit": commit}, [])
        assert evaluate(site, "importlib.metadata as m", "repr(m.version('torch'))") == f"1.0+git{commit[:7]}"
    # The staging folder still holds old.py.
    assert bench.report(repo.change(KERNEL)) == AT_FIRST | {"kernel": 2, "python": 2, "modules": ["new"]}
    assert bench.compiled == ["kernel.c"]


def test_generators_run_again_without_configuring_though_the_configuration_includes_their_output(tmp_path):
    (tmp_path / "build.ninja").write_text(
        "rule CUSTOM_COMMAND\n  command = touch $out && echo generate >> steps\n"
        "rule CONFIGURE\n  command = touch $out && echo configure >> steps\n  generator = 1\n"
        "build a$ list.cmake: CUSTOM_COMMAND\nbuild build.ninja: CONFIGURE a$ list.cmake\n"
    )
    (tmp_path / "a list.cmake").touch()
    run_generators_again(tmp_path, (".h",), BuildLog(tmp_path / "log", "abc", 30), os.environ)
    assert (tmp_path / "steps").read_text() == "generate\n"


def test_a_header_that_a_generator_does_not_declare_is_new_only_if_it_differs(tmp_path):
    command = "touch $out && echo 1 > same.h && echo 2 > other.h"
    (tmp_path / "build.ninja").write_text(f"rule CUSTOM_COMMAND\n command = {command}\nbuild a.proto: CUSTOM_COMMAND\n")
    for name in ("a.proto", "same.h", "other.h"):
        (tmp_path / name).write_text("1\n")
        os.utime(tmp_path / name, (1, 1))
    run_generators_again(tmp_path, (".h",), BuildLog(tmp_path / "log", "abc", 30), os.environ)
    assert (tmp_path / "same.h").stat().st_mtime == 1 < (tmp_path / "other.h").stat().st_mtime


def test_a_python_file_that_generates_code_is_compiled_for(bench):
    assert bench.report(bench.repo.change({"torch/table.py": ("1", "2")}))["generated"] == 2
    assert bench.report(bench.repo.change({"torchgen/gen.py": ("* FACTOR", "+ FACTOR")}))["generated"] == 3


@pytest.mark.slow
def test_a_module_that_is_read_or_linked_and_not_imported_leaves_nothing_stale(tmp_path):
    reading = {
        "torchgen/gen.py": (
            "from table import FACTOR",
            "import runpy\nFACTOR = runpy.run_path(sys.path[0] + '/table.py')['FACTOR']",
        )
    }
    repo = TinyRepo(tmp_path / "repo", LIKE_TORCH)
    (repo.folder / "torch/alias.py").symlink_to("old.py")
    bench = Bench(tmp_path, repo, TorchRecipe)
    bench.build(repo.change(reading))
    assert bench.report(repo.change({"torch/table.py": ("1", "2")}))["generated"] == 2
    assert (bench.build(repo.change({"torch/old.py": "NEW = 1\n"})) / "torch/alias.py").read_text() == "NEW = 1\n"


def test_the_output_of_a_users_own_build_is_never_taken_as_up_to_date(tmp_path):
    names = ("a.pyx", "a.c", "a.o", "build/lib.linux/a.so", "build/script.py")
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    outdate_build_output(tmp_path)
    assert [name for name in names if not (tmp_path / name).exists()] == ["build/lib.linux/a.so"]
    assert sorted(names[:3], key=lambda name: (tmp_path / name).stat().st_mtime) == ["a.o", "a.c", "a.pyx"]


def test_added_and_deleted_sources_and_a_header_that_hides_another(bench):
    bench.environ.pop("CCACHE_DISABLE"), bench.environ.pop("CMAKE_C_COMPILER_LAUNCHER")
    repo = bench.repo
    assert bench.report(repo.change({"src/extra.c": EXTRA})) == AT_FIRST | {"extra": 1}
    assert bench.report(repo.change({"first/value.h": "#define VALUE 2\n"})) == AT_FIRST | {"extra": 1, "header": 2}
    assert bench.report(repo.change({"src/extra.c": None, "first/value.h": None})) == AT_FIRST


@pytest.mark.slow
def test_a_changed_flag_compiler_or_cached_option(bench):
    assert bench.report(bench.repo.first, CFLAGS="-DFLAG=2") == AT_FIRST | {"flag": 2}
    bench.environ["CFLAGS"] = "-DFLAG=2"
    bench.compiler.write_text(bench.compiler.read_text().replace('exec cc "$@"', 'exec cc "$@" -UFLAG'))
    assert bench.report(bench.repo.first) == AT_FIRST
    assert bench.report(bench.repo.change({"CMakeLists.txt": ("OPTION 1", "OPTION 2")})) == AT_FIRST | {"option": 2}


def test_edits_of_one_size_and_time_in_the_working_tree(bench):
    path = bench.repo.folder / "src/kernel.c"
    status = path.stat()
    for old, new in [(1, 2), (2, 3)]:
        bench.repo.write({"src/kernel.c": (f"return {old}", f"return {new}")})
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert bench.report(bench.repo.history().commit_working_tree()) == AT_FIRST | {"kernel": new}
        assert bench.compiled == ["kernel.c"]


@pytest.mark.slow
def test_a_clock_that_was_set_back_hides_no_edit(bench):
    for path in bench.workspace.folder.glob("**/*"):
        if not path.is_symlink():
            os.utime(path, ns=(path.stat().st_mtime_ns + 10**12,) * 2)
    assert bench.report(bench.repo.change(KERNEL)) == AT_FIRST | {"kernel": 2}
    assert "no newer than the last build" in bench.workspace.log.read_text()


def test_a_failed_build_names_its_first_error_and_spoils_no_other(bench):
    broken = bench.repo.change({**HEADER, "src/kernel.c": ("return 1", "return missing_name")})
    with pytest.raises(BuildError) as failure:
        bench.build(broken)
    heading, cause, *_, last = str(failure.value).splitlines()
    assert heading == "compiling failed" and "kernel.c:2" in cause and "missing_name" in cause
    assert bench.report(bench.repo.first) == AT_FIRST
    assert "FAILED" in Path(last.partition("The whole log is in ")[2]).read_text()


@pytest.mark.slow
def test_a_damaged_workspace_is_replaced(bench):
    bench.workspace.wheel.write_bytes(b"cut short")
    assert bench.report(bench.repo.change(KERNEL)) == AT_FIRST | {"kernel": 2}
    shutil.rmtree(bench.workspace.checkout / ".git")
    assert bench.report(bench.repo.first) == AT_FIRST


@pytest.mark.slow
def test_two_builds_at_once_take_turns(bench):
    commits = [bench.repo.change(KERNEL), bench.repo.change(HEADER)]
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda commit: bench.report(commit, site=bench.folder / commit), commits))
    assert reports == [AT_FIRST | {"kernel": 2}, AT_FIRST | {"kernel": 2, "header": 2}]


def stall_after_compiling(bench):
    """While the file `stall` exists, the compiler hangs once it has written kernel.c's object."""
    stall, stalled = bench.folder / "stall", bench.folder / "stalled"
    script = (
        f'cc "$@" || exit\ncase "$*" in *kernel.c) [ ! -e {stall} ] || {{ echo $$ > {stalled}; exec sleep 99; }};; esac'
    )
    bench.compiler.write_text(f"#!/bin/sh\n{script}\n")
    bench.build(bench.repo.first)
    stall.touch()
    return stall, stalled


def test_a_build_that_is_killed_halfway_spoils_no_other(bench):
    stall, stalled = stall_after_compiling(bench)
    edited = bench.repo.change(KERNEL | HEADER)
    code = "import pickle, sys; sys.path[:0] = sys.argv[2:]\npickle.loads(sys.stdin.buffer.read()).build(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", code, edited, *sys.path], stdin=subprocess.PIPE) as process:
        process.stdin.write(pickle.dumps(bench))
        process.stdin.close()
        wait_for(stalled, process)
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    stall.unlink()
    assert bench.report(bench.repo.first) == AT_FIRST


@pytest.mark.slow
def test_a_build_that_runs_out_of_time_leaves_no_compiler_running(bench):
    _, stalled = stall_after_compiling(bench)
    with pytest.raises(BuildError, match="longer than the `install_timeout` of 8 s"):
        bench.build(bench.repo.change(KERNEL), timeout=8)
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(stalled.read_text())).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_submodules_edits_are_followed(bench):
    inner = TinyRepo(bench.folder / "inner", {"inner.h": "#define INNER 1\n"})
    bench.repo.git("submodule", "add", inner.folder, "third_party/inner")
    added = bench.repo.change({"src/inner.c": '#include "inner.h"\nint inner(void) { return INNER; }\n'})
    assert bench.report(added)["inner"] == 1
    inner.change({"inner.h": ("1", "2")})
    bench.repo.git("submodule", "update", "--remote")
    assert (bench.report(bench.repo.commit())["inner"], bench.compiled) == (2, ["inner.c"])


@pytest.mark.slow
def test_a_changed_build_requirement_is_installed_and_the_old_one_is_gone(bench):
    wheels = bench.folder / "wheels"
    for factor in (2, 3):
        wheel_with(wheels, f"factor{factor}", {"factor.py": f"FACTOR = {factor}\n"})
    bench.environ |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    repo = bench.repo
    two = repo.change({"pyproject.toml": ("[]", '["factor2"]'), "torchgen/gen.py": ("from table", "from factor")})
    three, none = (repo.change({"pyproject.toml": edit}) for edit in [("factor2", "factor3"), ('"factor3"', "")])
    assert [bench.report(commit)["generated"] for commit in (two, three)] == [2, 3]
    with pytest.raises(BuildError, match="No module named 'factor'"):
        bench.build(none)


@pytest.mark.slow
def test_a_build_that_starts_afresh_gets_its_objects_from_the_compiler_cache(bench):
    if not shutil.which("ccache"):
        pytest.skip("needs ccache")
    bench.environ.pop("CCACHE_DISABLE"), bench.environ.pop("CMAKE_C_COMPILER_LAUNCHER")
    bench.build(bench.repo.change({"src/extra.c": EXTRA}))
    assert bench.compiled == ["extra.c", *EVERY_SOURCE]
    assert bench.report(bench.repo.change({"src/extra.c": None, **KERNEL})) == AT_FIRST | {"kernel": 2}
    assert bench.compiled == ["kernel.c"]


def test_without_a_compiler_cache_that_is_said_once(bench, monkeypatch, capsys):
    monkeypatch.setattr(toolchain, "find_compiler_cache", lambda environ: None)
    toolchain.mention_missing_cache.cache_clear()
    capsys.readouterr()
    assert (bench.report(bench.repo.change(KERNEL))["kernel"], bench.compiled) == (2, ["kernel.c"])
    assert capsys.readouterr().err.count("Neither ccache nor sccache") == 1


@pytest.mark.slow
def test_a_meson_project_is_continued_with_the_benchmarks_options(tmp_path):
    repo = TinyRepo(tmp_path / "repo", LIKE_NUMPY)
    bench = Bench(tmp_path, repo, NumpyRecipe)

    def values(commit, **variables):
        return evaluate(bench.build(commit, **variables), "numpy", "numpy.report()")

    assert values(repo.first) == {"kernel": 1, "header": 1, "python": 1, "may_lack_blas": 0, "is_optimised": 1}
    assert (values(repo.change(HEADER))["header"], bench.compiled) == (2, ["header.c"])
    assert (values(repo.change({"numpy/core.py": ("1", "2")}))["python"], bench.calls) == (2, [])
    assert values(repo.first, OPWATCH_MESON_ARGS="-Dallow-noblas=true")["may_lack_blas"] == 1


@pytest.mark.slow
def test_a_cython_project_keeps_its_extensions_but_not_across_a_header_edit(tmp_path):
    repo = TinyRepo(tmp_path / "repo", LIKE_CUPY)
    bench = Bench(tmp_path, repo, CupyRecipe)
    bench.environ["CUPY_INSTALL_USE_STUB"] = "1"

    def values(commit):
        time.sleep(1)
        site = bench.build(commit)
        return evaluate(site, "cupy.a, cupy.b", "[cupy.a.VALUE, cupy.b.VALUE]"), (site / "cupy/old.py").exists()

    assert values(repo.first) == ([1, 1], True)
    assert values(repo.change({"cupy/a.pyx": ("1", "2"), "cupy/old.py": None})) == ([2, 1], False)
    assert any("cupy/a.c" in call for call in bench.calls) and not any("cupy/b.c" in call for call in bench.calls)
    assert values(repo.change({"cupy/value.h": ("1", "2")})) == ([2, 2], False)
