"""What is installed beside a release: its companion, its NumPy and its CUDA toolkit."""

import os
import shutil
import sys
from importlib.metadata import Distribution, distributions
from types import SimpleNamespace

import numpy
import pytest
from asv.config import Config
from chainer_repository import ROOT
from made_up_wheels import write_wheel
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwatch.builds.cache import without_unused
from opwatch.builds.contents import Installed
from opwatch.builds.environments import open_environments
from opwatch.builds.environments.companions import newest_fitting
from opwatch.builds.environments.cuda_toolkit import library_variables
from opwatch.builds.environments.installer import Installer
from opwatch.builds.environments.numpy_pin import own_numpy_notice, pinned_numpy, stand_in
from opwatch.builds.histories import open_history
from opwatch.builds.histories.index import Index
from opwatch.project.config_files import open_project
from opwatch.project.frameworks import FRAMEWORKS
from opwatch.project.project import Project
from opwatch.project.settings import Settings
from opwatch.system.errors import OpwatchError

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
TORCH_REQUIRED_BY = {
    "0.2.0": "",
    "0.14.1": "==1.13.1",
    "0.15.1": "==2.0.0+cpu",
    "0.15.2": "==2.0.1",
    "0.21.0.dev20241112": "==2.6.0.dev20241112",
    "0.21.0.dev20241114": "==2.6.0.dev20241114",
    "0.21.0rc1": "==2.6.0rc1",
    "0.28.0": "==2.13.0",
    "0.29.0": ">=2.14.0",
    "0.29.1": ">=2.14.0",
    "0.30.0": ">=2.16.0",
}


@pytest.mark.parametrize(
    ("torch", "torchvision"),
    [
        ("1.13.1", "0.14.1"),
        ("2.0.0", "0.15.1"),
        ("2.6.0.dev20241112+cpu", "0.21.0.dev20241112"),
        ("2.6.0.dev20241113", None),
        ("2.6.0rc1", "0.21.0rc1"),
        ("2.13.1", None),
        ("2.14.0", "0.29.1"),
        ("2.15.0", "0.29.1"),
        ("2.17.0.dev20270101", "0.30.0"),
    ],
)
def test_the_companions_metadata_chooses_it(torch, torchvision):
    read = set()

    def required_by(version):
        read.add(version)
        return SpecifierSet(TORCH_REQUIRED_BY[str(version)])

    chosen = newest_fitting(list(map(Version, TORCH_REQUIRED_BY)), Version(torch), required_by)
    assert chosen == (torchvision and Version(torchvision))
    assert len(read) <= 4


def project_in(folder, matrix=None, repo="releases", **settings):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    return Project(Config.from_json({"repo": repo, "matrix": matrix or {}, "opwatch": settings, **folders}))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the newest release among the wheels in `tmp_path`, on top of the tests' own interpreter."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "DISABLE_PIP_VERSION_CHECK": "1", "FIND_LINKS": tmp_path}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))

    def run(framework, *typed):
        project = project_in(tmp_path, framework=framework)
        project.revisions_typed = typed
        history = open_history(project)
        host = SimpleNamespace(python=PYTHON, build_env_vars={}, find_executable=lambda name: sys.executable)
        Installer(project, host).install(history, history.resolve("HEAD"), tmp_path)
        return {one.name: one.version for one in distributions(path=[str(tmp_path / "site")])}

    return run


@pytest.mark.real
@pytest.mark.slow
def test_the_companion_is_a_final_release_in_the_frameworks_own_build(install, tmp_path):
    write_wheel(tmp_path, "torch", "2.15.0+cpu")
    for version in ("0.29.1+cpu", "0.29.1+cu130", "0.30.0rc1"):
        write_wheel(tmp_path, "torchvision", version, "torch>=2.14.0", "pillow")
    assert install("torch") == {"torch": "2.15.0+cpu", "torchvision": "0.29.1+cpu"}


@pytest.mark.real
def test_the_default_wheel_is_installed_if_another_release_of_the_run_has_no_other(install, tmp_path):
    for version in ("2.14.0", "2.15.0", "2.15.0+cpu"):
        write_wheel(tmp_path, "torch", version, "cudnn")
    for version in ("0.29.1", "0.29.1+cpu"):
        write_wheel(tmp_path, "torchvision", version, "torch>=2.14.0")
    write_wheel(tmp_path, "cudnn", "1")
    assert install("torch", "2.14.0", "2.15.0") == {"torch": "2.15.0", "torchvision": "0.29.1", "cudnn": "1"}
    downloads = tmp_path / "env/downloads"
    assert list(without_unused(downloads).glob("archive-*/*/cudnn*"))
    shutil.rmtree(tmp_path / "site")
    assert not list(without_unused(downloads).glob("archive-*/*/cudnn*"))
    shutil.rmtree(tmp_path / "scratch", ignore_errors=True)
    assert install("torch", "2.14.0", "2.15.0")["cudnn"] == "1"


@pytest.mark.real
def test_a_companion_that_cannot_be_imported_is_removed(install, tmp_path, capsys):
    write_wheel(tmp_path, "torch", "2.15.0")
    files = {"torchvision/__init__.py": "raise RuntimeError('no operator nms')", "torchvision.libs/libpng.so": ""}
    write_wheel(tmp_path, "torchvision", "0.29.1", "torch>=2.14.0", files=files)
    assert install("torch") == {"torch": "2.15.0"}
    assert list(tmp_path.glob("site/torchvision*")) == []
    assert "so its cases will be skipped: RuntimeError: no operator nms" in capsys.readouterr().err


@pytest.mark.real
def test_a_build_leaves_the_environments_numpy_in_front(install, tmp_path):
    write_wheel(tmp_path, "cupy_cuda12x", "13.6.0", "numpy>=1.22", "numpy>=99; extra == 'more'")
    write_wheel(tmp_path, "numpy", "99.0", files={"numpy/__init__.py": "", "numpy.libs/libblas.so": ""})
    assert install("cupy") == {"cupy_cuda12x": "13.6.0"}
    assert list(tmp_path.glob("site/numpy*")) == []
    assert own_numpy_notice(tmp_path / "site", PYTHON, "cupy 13.6.0") is None


@pytest.mark.real
def test_a_build_that_refuses_that_numpy_gets_a_fixed_one_and_says_so(install, tmp_path):
    pins = {(3, 14): ["2.3.5", "2.5.5"], (3, 15): ["2.5.5"]}.get(sys.version_info[:2], ["2.1.3", "2.3.5"])
    fixed = next(pin for pin in pins if pin != numpy.__version__)
    write_wheel(tmp_path, "cupy_cuda12x", "14.0.0", f"numpy>=2,!={numpy.__version__}")
    for version in (fixed, "99.0"):
        write_wheel(tmp_path, "numpy", version)
    assert install("cupy") == {"cupy_cuda12x": "14.0.0", "numpy": fixed}
    assert f"so it runs on NumPy {fixed}" in own_numpy_notice(tmp_path / "site", PYTHON, "cupy 14.0.0")


@pytest.mark.parametrize(
    ("required", "python", "pin"),
    [(">=2.0", "3.11", "2.1.3"), (">=2.2", "3.11", "2.3.5"), (">=2.2", "3.10", None), ("<2", "3.13", None)],
)
def test_a_stand_in_has_wheels_for_the_python(required, python, pin):
    assert stand_in(SpecifierSet(required), python) == pin


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"])
def test_the_index_has_a_wheel_of_the_default_numpy(python):
    listings = Index(FRAMEWORKS["numpy"], Settings(framework="numpy"), python).listings()
    (pinned,) = (one for one in listings if str(one.version) == pinned_numpy(python))
    tag = f"cp{python.replace('.', '')}"
    assert {link.filename.split("-")[3] for link in pinned.usable} == {tag}


def test_a_python_that_is_newer_than_every_pin_is_told_to_name_its_numpy():
    with pytest.raises(OpwatchError, match=r"no default NumPy for Python 3\.40.*matrix\.req"):
        pinned_numpy("3.40")


@pytest.mark.parametrize(
    ("file", "suited"),
    [
        ("a.py", "3.14.1 3.14.1t 3.13.0"),
        ("a.abi3.so", "3.14.1 3.13.0"),
        ("a.cpython-314-x86_64-linux-gnu.so", "3.14.1"),
    ],
)
def test_compiled_files_are_not_lent_to_a_python_that_cannot_load_them(tmp_path, file, suited):
    (tmp_path / "RECORD").write_text(f"{file},,\n")
    installed = Installed("a", Distribution.at(tmp_path))
    assert [one for one in ("3.14.1", "3.14.1t", "3.13.0") if installed.suits(one, "3.14.0")] == suited.split()


@pytest.mark.parametrize(
    ("config", "version"),
    [
        ({"framework": "cupy"}, "12.9.2.0"),
        ({"framework": "cupy", "distribution": "cupy-cuda13x"}, "13.0.2"),
        ({"framework": "cupy", "cuda_toolkit": "12.4"}, "12.4.*"),
        ({"framework": "cupy", "cuda_toolkit": "system"}, None),
        ({"framework": "cupy", "repo": "."}, None),
        ({"framework": "chainer"}, None),
        ({"framework": "chainer", "matrix": {"req": {"pip+cupy_cuda12x": [""]}}}, "12.9.2.0"),
        # PyTorch brings its own libraries, which another toolkit's would hide.
        ({"framework": "torch", "matrix": {"req": {"cupy-cuda12x": [""]}}}, None),
    ],
)
def test_the_toolkit_follows_the_wheel_of_cupy(tmp_path, config, version):
    toolkit = open_environments(project_in(tmp_path, **config))[0].toolkit
    assert (toolkit and toolkit.partition("==")[2]) == version


def test_the_toolkit_starts_no_new_series_but_has_a_folder_of_its_own(tmp_path):
    wheels, system = (
        open_environments(project_in(tmp_path, framework="cupy", cuda_toolkit=one))[0] for one in (None, "system")
    )
    assert wheels.name == system.name
    assert wheels.folder != system.folder


def test_a_toolkit_for_another_cuda_is_refused(tmp_path):
    with pytest.raises(OpwatchError, match="cupy-cuda12x needs CUDA 12"):
        open_environments(project_in(tmp_path, framework="cupy", cuda_toolkit="13.0"))


def test_nvidias_wheels_go_ahead_of_the_users_libraries(tmp_path):
    wheels = tmp_path / "lib/python3.11/site-packages/nvidia"
    for folder in ("cuda_runtime/lib", "cuda_runtime/include", "cudnn/lib", "__pycache__"):
        (wheels / folder).mkdir(parents=True)
    (wheels / "cuda_runtime/include/cuda_runtime.h").touch()
    assert library_variables(tmp_path, {"LD_LIBRARY_PATH": "/mine"}, has_toolkit=True) == {
        "LD_LIBRARY_PATH": f"{wheels}/cuda_runtime/lib:{wheels}/cudnn/lib:/mine",
        "CUDA_PATH": f"{wheels}/cuda_runtime",
    }
    assert "CUDA_PATH" not in library_variables(tmp_path, {}, has_toolkit=False)


def test_chainer_on_cuda_is_another_environment_of_the_same_history(monkeypatch):
    monkeypatch.chdir(ROOT)
    on_cuda = open_project(ROOT / "configs/chainer-cuda.json", "chainer")
    plain = open_project(framework="chainer")
    assert (plain.config_file, plain.results_dir) == (ROOT / "asv.conf.json", on_cuda.results_dir)
    first, second = (open_environments(one)[0] for one in (plain, on_cuda))
    assert first.name != second.name
    assert (first.toolkit, second.toolkit is not None) == (None, True)
