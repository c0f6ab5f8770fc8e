"""The defaults of source builds, the settings that results record, and the causes that failed builds give."""

import json
import os
import sys
from dataclasses import replace

import pytest
from simulation.projects import memory_lab
from support import Workspace
from tiny_projects import LIKE_TORCH, TinyRepo, report_of
from tqdm import tqdm
from tracking import A, points, run_track, values_of

from opwatch.builds.build import BuildMethod, digest
from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.builds.source import build_log
from opwatch.builds.source.backend import Backend, Tools
from opwatch.builds.source.build_log import cause_in
from opwatch.builds.source.recipes import CupyRecipe, NumpyRecipe, TorchRecipe
from opwatch.project.config_files import open_project
from opwatch.system.errors import BuildError, OpwatchError

MESON = '[build-system]\nrequires = []\nbuild-backend = "mesonpy"\n'


def machine(folder, **programs):
    """The variables of a machine that has only these programs, and compilers."""
    for name, script in {"cc": "", "c++": "", **programs}.items():
        path = folder / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return {"PATH": str(folder)}


def tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_without_a_gpu_pytorch_is_built_without_cuda_or_tests(tmp_path, fake_driver):
    fake_driver(count=0)
    defaults = TorchRecipe(machine(tmp_path)).defaults
    assert [defaults[name] for name in ("USE_CUDA", "BUILD_TEST", "CMAKE_BUILD_TYPE")] == ["0", "0", "Release"]
    assert defaults["BLAS"] in ("MKL", "OpenBLAS") and "TORCH_CUDA_ARCH_LIST" not in defaults


def test_only_the_local_architectures_are_built(tmp_path, fake_driver):
    fake_driver(count=3, capability_1=86)
    environ = machine(tmp_path, nvcc="echo 'release 12.4, V12.4.131'")
    torch, cupy = TorchRecipe(environ).settings, CupyRecipe(environ).settings
    assert (torch["USE_CUDA"], torch["TORCH_CUDA_ARCH_LIST"], torch["nvcc"]) == ("1", "8.6;9.0", "12.4.131")
    assert cupy["CUPY_NVCC_GENERATE_CODE"] == "arch=compute_86,code=sm_86;arch=compute_90,code=sm_90"


def test_the_users_variables_win_and_only_those_that_change_the_build_count(tmp_path, fake_driver):
    environ = machine(tmp_path)
    own = {"BLAS": "BLIS", "DEBUG": "1", "TORCH_CUDA_ARCH_LIST": "7.5", "CFLAGS": "-O1"}
    recipe = TorchRecipe(environ | own)
    assert own.items() <= recipe.settings.items()
    assert not {"CMAKE_BUILD_TYPE", "MKL", "USE_STATIC_MKL"} & recipe.settings.keys()
    harmless = {"MAX_JOBS": "3", "BUILD_NUMBER": "812", "CMAKE_BUILD_PARALLEL_LEVEL": "2", "USE_CCACHE": "1"}
    assert TorchRecipe(environ | harmless).identity == TorchRecipe(environ).identity != recipe.identity


@pytest.mark.parametrize(
    ("recipe", "variables", "words"),
    [(TorchRecipe, {"CC": "gone"}, "`gone` is not on PATH"), (NumpyRecipe, {}, "pkg-config")],
)
def test_a_missing_tool_is_not_blamed_on_the_commit(tmp_path, recipe, variables, words):
    source = tree(tmp_path / "source", {"pyproject.toml": MESON, "numpy/meson.build": "dependency('scipy-openblas')"})
    with pytest.raises(OpwatchError, match=words) as failure:
        recipe(machine(tmp_path) | variables).prepare(source)
    assert not isinstance(failure.value, BuildError)


@pytest.mark.parametrize("recipe", [TorchRecipe, CupyRecipe])
def test_a_gpu_without_nvcc_is_refused(tmp_path, recipe, monkeypatch, fake_driver):
    monkeypatch.setattr("opwatch.builds.source.toolchain.find_nvcc", lambda environ: None)
    with pytest.raises(OpwatchError, match="Install the CUDA toolkit"):
        recipe(machine(tmp_path)).prepare(tmp_path)


@pytest.mark.parametrize(
    ("files", "words"),
    [({"setup.py": ""}, r"built with setup\.py"), ({"pyproject.toml": MESON, "numpy/meson.build": ""}, "too old")],
)
def test_a_numpy_that_would_not_get_the_same_blas_is_refused(tmp_path, files, words):
    source = tree(tmp_path / "source", {"numpy/linalg/lapack_lite/f2c.c": "", **files})
    with pytest.raises(BuildError, match=f"{words}.*build_command"):
        NumpyRecipe(machine(tmp_path)).prepare(source)


def test_numpy_gets_openblas_unless_the_user_names_another_and_never_the_fallback(tmp_path):
    options = "option('allow-noblas', type: 'boolean')\noption('use-ilp64', type: 'boolean')"
    files = {"pyproject.toml": MESON, "meson_options.txt": options, "numpy/meson.build": "dependency('scipy-openblas')"}
    source, environ = tree(tmp_path / "source", files), machine(tmp_path)
    ours, theirs = NumpyRecipe(environ), NumpyRecipe(environ | {"OPWATCH_MESON_ARGS": "-Dblas=mkl --buildtype=debug"})
    assert ours.backend_options(source)["setup-args"] == [
        "-Dbuildtype=release",
        "-Dallow-noblas=false",
        "-Duse-ilp64=true",
    ]
    assert theirs.backend_options(source)["setup-args"] == ["-Dallow-noblas=false", "-Dblas=mkl", "--buildtype=debug"]
    assert (ours.tools(source), theirs.tools(source)) == ([ours.settings["BLAS"]], [])


@pytest.mark.parametrize(
    "error",
    [
        "../numpy/meson.build:185:4: ERROR: Problem encountered: No BLAS library detected!",
        "CMake Error at cmake/Dependencies.cmake:201 (find_package):",
        "cupy/a.pyx:3:8: undeclared name not builtin: x",
        "a.cu(12): error: identifier x is undefined",
        "a.c:1:10: fatal error: b.h: No such file or directory",
        "a.c:(.text+0x5): undefined reference to `b'",
        "ModuleNotFoundError: No module named 'yaml'",
    ],
)
def test_the_cause_is_the_first_real_error(error):
    noise = ["Compiler supports -Werror: YES", "[3/9] Compiling error.c.o", "a.c:2:1: warning: unused 'error'"]
    ending = [*noise * 9, "error: subprocess-exited-with-error", "ERROR: Failed to build one or more wheels"]
    assert cause_in("\n".join([*noise, error, *ending]))[0] == error


def test_the_cause_may_come_before_ninja_says_that_the_step_failed():
    probe, error = "probe.c:1:1: error: no AVX", "CMake Error at cmake_install.cmake:47 (file):"
    lines = [probe, "[8/9] Linking", "[8/9] Install the project...", error, *["  more"] * 9, "FAILED: install.util"]
    assert cause_in("\n".join(lines))[0] == error


def test_progress_follows_ninjas_steps_even_after_many_lines_of_configuring(tmp_path, monkeypatch):
    drawn = tmp_path / "drawn"
    # The command goes on only once each state has been drawn.
    script = f"seq 50; until grep -q '50 lines' {drawn}; do sleep .05; done; echo '[3/9] cc'; "
    script += f"until grep -q 3/9 {drawn}; do sleep .05; done"
    with drawn.open("w") as screen:
        monkeypatch.setattr(build_log, "progress", lambda total, text: tqdm(total=total, desc=text, file=screen))
        build_log.BuildLog(tmp_path / "log", "abc", 30).run("compiling", ["sh", "-c", script], tmp_path, os.environ)
    assert "abc: compiling:  33%" in drawn.read_text()


def test_a_backends_warnings_go_to_the_log_and_not_to_the_terminal(tmp_path, recwarn):
    backend = "import warnings\ndef build_wheel(*args): warnings.warn('Classifiers are deprecated')\n"
    source = tree(tmp_path, {"pyproject.toml": LIKE_TORCH["pyproject.toml"], "backend.py": backend})
    log = build_log.BuildLog(tmp_path / "log", "abc", 30)
    tools = Tools(tmp_path / "tools", sys.executable, log, os.environ)
    tools.provide([])
    Backend(source, tools, log, os.environ).build_wheel(tmp_path, {})
    assert "Classifiers are deprecated" in (tmp_path / "log").read_text()
    assert not recwarn


def test_a_full_disk_is_part_of_the_cause():
    assert "No space left on device" in cause_in("a.c: error: one\n" + "more\n" * 9 + "as: No space left on device")


def test_results_record_their_settings_and_other_settings_do_not_continue_a_series(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], values_of(1, 1, 1), revisions=3)
    for method, flags, range_spec in [("one", "-O3", "r0..r1"), ("two", "-O0", "r2^!")]:
        lab.environment = replace(lab.environment, build_method=BuildMethod.of(method, {"CFLAGS": flags}))
        run_track(lab, range_spec)
    assert capsys.readouterr().err.count("The build settings have changed (CFLAGS was -O3 and is -O0)") == 1
    assert (points(lab, ended=True), points(lab)) == (["stale", "stale"], [1])
    notes = [json.loads(path.read_text()) for path in lab.project.results_dir.glob("*/*.opwatch")]
    recorded = sorted(json.dumps(one["build_settings"]) for one in notes if "bases" in one)
    assert recorded == ['{"one": {"CFLAGS": "-O3"}}'] * 2 + ['{"two": {"CFLAGS": "-O0"}}']


def opened(folder):
    project = open_project(folder / "asv.conf.json")
    return open_environments(project)[0], open_history(project)


@pytest.mark.parametrize(
    "config", [{"framework": "numpy"}, {"repo": "."}, {"framework": "numpy", "repo": ".", "build_command": ["make"]}]
)
def test_builds_that_no_recipe_makes_keep_their_series(tmp_path, monkeypatch, config):
    monkeypatch.chdir(Workspace(tmp_path, tmp_path / "env", **config).folder)
    monkeypatch.setenv("CFLAGS", "-O0")
    environment = open_environments(open_project(tmp_path / "asv.conf.json"))[0]
    assert environment.build_method == digest((config.get("build_command"), None, ""))


@pytest.mark.real
@pytest.mark.slow
def test_other_settings_never_reuse_a_cached_build(tmp_path, env_dir, monkeypatch):
    repo = TinyRepo(tmp_path / "repo", LIKE_TORCH)
    monkeypatch.chdir(Workspace(tmp_path / "project", env_dir, "torch", repo=repo.folder).folder)
    monkeypatch.setenv("USE_CUDA", "0")
    found = []
    for flag in (2, 3, 2):
        monkeypatch.setenv("CFLAGS", f"-DFLAG={flag}")
        environment, history = opened(tmp_path / "project")
        root = environment.build(history, repo.first).root
        assert report_of(root)["flag"] == flag
        found.append((environment.build_method, root))
    assert found[0] == found[2] and not set(found[0]) & set(found[1])
    edited = repo.change({"torch/__init__.py": ("PYTHON = 1", "PYTHON = 2")})
    assert report_of(environment.build(history, edited).root)["python"] == 2
