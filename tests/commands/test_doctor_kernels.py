"""`opwatch doctor` launches a kernel in each environment. The driver and CuPy are stand-ins."""

import json
import sys
from importlib.metadata import version

import pytest
from asv.config import Config
from faulty_cuda import CUPY
from made_up_wheels import write_wheel
from support import run_in

from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.commands import doctor as command
from opwatch.project.project import PLUGIN, Project
from opwatch.results.access import writing_in

EXISTING = [f"existing:{sys.executable}"]


@pytest.fixture
def project(tmp_path):
    def open_project(matrix=None, **settings):
        folders = {f"{kind}_dir": str(tmp_path / kind) for kind in ("env", "results", "html")}
        config = {"repo": "releases", "plugins": [PLUGIN], "matrix": matrix or {}, **folders}
        return Project(Config.from_json({**config, "opwatch": {"framework": "cupy", **settings}}))

    return open_project


@pytest.fixture
def doctor(tmp_path, monkeypatch, fake_driver):
    """Returns the exit code, and the lines about one topic."""
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed/cupy.py").write_text(CUPY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    monkeypatch.setattr(command, "_history", lambda project: "not asked")
    monkeypatch.setattr(command, "_noise", lambda project: [])

    def run(project, *arguments, topic="kernel"):
        code = command.doctor(lambda: project, tmp_path / "doctor.json", *arguments)
        checks = json.loads((tmp_path / "doctor.json").read_text())["checks"]
        return code, [
            f"{one['status']} {one['finding']} {one.get('advice')}" for one in checks if one["topic"] == topic
        ]

    return run


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({}, 0, "a kernel ran"),
        ({"FAKE_STATUS": "35", "FAKE_BUILT_FOR": "13000"}, 2, "Update the driver to 580"),
        ({"FAKE_MODE": "3"}, 2, "--compute-mode=DEFAULT"),
        ({"FAKE_CRASH": "1"}, 2, "killed by signal 9"),
    ],
)
def test_an_installed_framework_is_tried(doctor, project, monkeypatch, variables, code, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found, (line,) = doctor(project(), EXISTING)
    assert found == code
    assert line.startswith("problem" if code else "ok") and words in line


@pytest.mark.parametrize(
    ("framework", "answers", "line"),
    [
        ("numpy", {}, "ok NVIDIA Test (driver 550.54.15)"),
        (
            "numpy",
            {"count": 2, "pid_0": 12, "pid_1": 3},
            "warning NVIDIA Test (driver 550.54.15), NVIDIA Test (driver 550.54.15), in use by process 3, 12 ",
        ),
        ("numpy", {"init": 100, "nvml_init": 12}, "ok no NVIDIA GPU"),
        ("numpy", {"init": 100, "nvml_init": 9}, "warning NVIDIA's driver lists no GPU: Driver Not Loaded"),
        ("cupy", {"init": 100, "nvml_init": 12}, "problem no NVIDIA GPU CuPy needs an NVIDIA GPU"),
    ],
)
def test_the_driver_and_the_gpus_users_are_named(doctor, project, fake_driver, framework, answers, line):
    fake_driver(**answers)
    _, (found,) = doctor(project(framework=framework), topic="gpu")
    assert found.startswith(line)


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.skipif(not version("torch").endswith("+cpu"), reason="needs PyTorch's CPU wheel")
def test_a_cpu_wheel_beside_a_gpu_is_a_warning(doctor, project):
    code, (line,) = doctor(project(framework="torch"), EXISTING)
    assert code == 0
    assert line.startswith("warning") and "built without CUDA" in line


def test_numpy_has_no_kernel_to_try(doctor, project):
    assert doctor(project(framework="numpy")) == (0, [])


def test_another_run_is_not_disturbed(doctor, project):
    with writing_in(project()):
        _, (line,) = doctor(project(), EXISTING)
    assert line.startswith("warning none was launched")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A CuPy for a CUDA that does not exist, and a toolkit for it."""
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    write_wheel(tmp_path, "cupy_cuda99x", "1.0", "numpy", files={"cupy.py": CUPY})
    runtime = dict.fromkeys(["nvidia/cu99/include/cuda_runtime.h", "nvidia/cu99/lib/libnvrtc.so.99"], "")
    write_wheel(tmp_path, "cuda_toolkit", "99.0.1", files=runtime)
    return tmp_path


@pytest.mark.real
@pytest.mark.slow
def test_each_row_of_the_matrix_is_tried_once_it_may_be_built(doctor, project, wheels, driver_folder):
    matrix = {"env_nobuild": {"FAKE_STATUS": ["0", "209"]}}
    made = lambda: project(matrix, distribution="cupy-cuda99x")
    code, lines = doctor(made())
    assert (code, ["doctor --build" in line for line in lines]) == (0, [True, True])
    assert not any(made().env_dir.glob("*/pyvenv.cfg"))

    code, built = doctor(made(), (), True)
    assert (code, [line.split()[0] for line in built]) == (2, ["ok", "problem"])
    assert "cupy 1.0 in" in built[0] and "no kernels for" in built[1]
    # A cached build stands in for a newer release.
    write_wheel(wheels, "cupy_cuda99x", "2.0", files={"cupy.py": CUPY})
    assert doctor(made()) == (code, built)

    environment, history = open_environments(made())[0], open_history(made())
    build = environment.build(history, history.resolve("1.0"))
    (toolkit,) = environment.folder.glob("lib/*/site-packages/nvidia/cu99")
    assert build.variables["LD_LIBRARY_PATH"] == f"{toolkit / 'lib'}:{driver_folder}"
    assert build.variables["CUDA_PATH"] == str(toolkit)
    numpy = run_in(build, "import json, numpy; print(json.dumps(numpy.__version__))")
    assert numpy == environment.requirements["numpy"]
