"""The probe tells a missing GPU from an unusable one, and a fault of the machine from one of the revision."""

import ctypes
import importlib
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pynvml
import pytest
from faulty_cuda import CUPY

from opwatch.contract import CATALOGUE


@pytest.fixture(scope="module")
def probe():
    """It is imported apart from the suite, which would load a framework."""
    package = ModuleType("bare_catalogue")
    package.__path__ = [str(CATALOGUE)]
    sys.modules[package.__name__] = package
    return importlib.import_module("bare_catalogue._gpu.probe")


@pytest.fixture(autouse=True)
def machine(probe, fake_driver, monkeypatch, tmp_path):
    """A sound machine with a toolkit. Call it to change the answers of the driver, or of CuPy."""
    monkeypatch.setenv("OPWATCH_PYNVML", pynvml.__file__)
    monkeypatch.setattr(sys.modules[probe.diagnose.__module__], "has_device_files", lambda: True)
    (tmp_path / "include").mkdir()
    (tmp_path / "include/vector_types.h").touch()
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    monkeypatch.setattr(sys, "path", [one for one in sys.path if not one.endswith("site-packages")])
    return fake_driver


@pytest.fixture
def cupy(monkeypatch):
    module = ModuleType("cupy")
    exec(CUPY, vars(module))
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


@pytest.fixture
def torch(monkeypatch):
    def install(cuda="12.4", architectures=("sm_80", "sm_90"), error=None):
        module = SimpleNamespace(
            __version__="2.4.0",
            version=SimpleNamespace(cuda=cuda),
            cuda=SimpleNamespace(get_arch_list=lambda: list(architectures)),
            float32=None,
            tensor=raising(error or RuntimeError("words that may change")),
        )
        monkeypatch.setitem(sys.modules, "torch", module)

    return install


def raising(error):
    def call(*args, **kwargs):
        raise error

    return call


def described(fault):
    return f"{fault.kind.value}: {fault.cause}. {fault.remedy}"


@pytest.mark.parametrize("framework", ["cupy", "chainer"])
def test_a_kernel_that_runs_is_no_fault_and_the_driver_is_not_asked(probe, cupy, monkeypatch, framework):
    monkeypatch.setattr(ctypes, "CDLL", raising(AssertionError()))
    assert probe.gpu_fault(framework) is None


def test_a_wrong_result_is_not_put_down_to_the_machine(probe, cupy):
    cupy.multiply = np.add
    assert described(probe.gpu_fault("cupy")).startswith("unexplained: a kernel of cupy gave [2.0, 4.0, 6.0, 8.0]")


@pytest.mark.parametrize(
    ("answers", "kind", "words"),
    [
        ({"status": 100, "init": 100}, "no_gpu", "no CUDA device"),
        ({"status": 803, "init": 803}, "unusable", "Reboot, or reinstall the driver"),
        (
            {"status": 35, "built_for": 13000},
            "unusable",
            "12.4. Update the driver to 580 or later, or use cupy-cuda12x",
        ),
        ({"status": 222}, "unusable", "packages for CUDA 12.4 at most"),
        ({"status": 209, "capability": 120}, "unusable", "compute capability, 12.0"),
        ({"status": 1, "built_for": 13000, "cuda": 13000, "capability": 70}, "unusable", "dropped this GPU"),
        ({"status": 46, "context": 46, "mode": 3}, "unusable", "exclusive-process"),
        ({"status": 46, "context": 46, "mode": 2}, "unusable", "prohibited"),
        ({"status": 46}, "unusable", "busy"),
        ({"status": 2}, "unusable", "memory is full"),
        # An illegal address is the kernel's doing, even in a mode that would explain another error.
        ({"status": 700}, "unexplained", "CUDARuntimeError"),
        ({"status": 700, "mode": 3}, "unexplained", "CUDARuntimeError"),
        ({"status": 700, "context": 700, "mode": 3}, "unexplained", "CUDARuntimeError"),
    ],
)
def test_a_failure_of_cupy_gets_its_remedy(probe, cupy, machine, answers, kind, words):
    machine(**answers)
    found = described(probe.gpu_fault("cupy"))
    assert found.startswith(kind) and words in found


def test_a_missing_driver_is_a_fault_only_beside_a_gpu(probe, cupy, machine, monkeypatch):
    machine(status=35)
    monkeypatch.setattr(ctypes, "CDLL", raising(OSError()))
    assert described(probe.gpu_fault("cupy")).startswith("unusable: there is a GPU, but the driver's library")
    monkeypatch.setattr(sys.modules[probe.diagnose.__module__], "has_device_files", lambda: False)
    assert probe.gpu_fault("cupy").kind == "no_gpu"


def test_the_gpu_that_cuda_uses_is_described_and_not_nvmls_first(probe, cupy, machine):
    machine(status=209, count=2, capability_0=90, capability_1=120, mode_0=3)
    assert "compute capability, 12.0" in probe.gpu_fault("cupy").cause
    assert probe.sharing_fault() is None


@pytest.mark.parametrize("lacking", ["bindings", "library"])
@pytest.mark.parametrize(("status", "words"), [(35, "Update the driver"), (209, "no kernels"), (46, "busy")])
def test_without_nvml_an_error_code_still_clears_the_revision(
    probe, cupy, machine, monkeypatch, lacking, status, words
):
    if lacking == "bindings":
        monkeypatch.delenv("OPWATCH_PYNVML")
    machine(status=status, nvml_init=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND if lacking == "library" else 0)
    found = described(probe.gpu_fault("cupy"))
    assert found.startswith("unusable") and words in found


def test_a_hidden_gpu_is_named_as_such(probe, cupy, machine, monkeypatch):
    machine(status=100, init=100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert described(probe.gpu_fault("cupy")).startswith("no_gpu: no CUDA device: CUDA_VISIBLE_DEVICES is '3'")


def test_a_failure_to_compile_is_the_machines_only_if_the_toolkit_is_lacking(probe, cupy, tmp_path):
    # NVRTC's own 2 is no lack of memory.
    cupy.multiply = raising(type("NVRTCError", (RuntimeError,), {"status": 2})())
    assert probe.gpu_fault("cupy").kind == "unexplained"
    (tmp_path / "include/vector_types.h").unlink()
    assert described(probe.gpu_fault("cupy")).startswith("unusable: CuPy can't find the CUDA toolkit's headers")
    cupy.cuda.nvrtc.getVersion = raising(RuntimeError())
    assert "NVRTC. Run `pip install 'cuda-toolkit[" in described(probe.gpu_fault("cupy"))


@pytest.mark.parametrize(
    ("build", "answers", "kind", "words"),
    [
        ({"cuda": None}, {}, "cpu_only", "without CUDA"),
        ({"cuda": None}, {"init": 100}, "no_gpu", "no CUDA device"),
        ({"cuda": "13.0"}, {}, "unusable", "580 or later, or use a build for CUDA 12"),
        ({}, {"capability": 100}, "unusable", "10.0 (it has sm_80, sm_90)"),
        ({}, {"context": 46, "mode": 3}, "unusable", "exclusive-process"),
        ({"error": type("AcceleratorError", (RuntimeError,), {"error_code": 209})()}, {}, "unusable", "no kernels"),
        ({"error": type("OutOfMemoryError", (RuntimeError,), {})()}, {}, "unusable", "memory is full"),
        ({"cuda": "12.8"}, {}, "unexplained", "RuntimeError"),
        ({}, {"capability": 89}, "unexplained", "RuntimeError"),
        ({"architectures": ["compute_90"]}, {"capability": 120}, "unexplained", "RuntimeError"),
        ({"architectures": ["sm_100a"]}, {"capability": 103}, "unusable", "no kernels"),
    ],
)
def test_a_failure_of_pytorch_is_explained_without_its_words(probe, torch, machine, build, answers, kind, words):
    torch(**build)
    machine(**answers)
    found = described(probe.gpu_fault("torch"))
    assert found.startswith(kind) and words in found


def test_an_exclusive_gpu_runs_one_process_but_no_comparison(probe, cupy, machine):
    assert probe.sharing_fault() is None
    machine(mode=3)
    assert probe.gpu_fault("cupy") is None
    assert "two processes" in probe.sharing_fault().cause


def test_chainer_is_sent_to_its_config_for_cupy_and_for_cudnn(probe, cupy, monkeypatch):
    chainer = SimpleNamespace(cuda=SimpleNamespace(available=True, cudnn_enabled=True, cupy=cupy))
    assert probe.first_fault("chainer", lambda: chainer) is None
    chainer.cuda.cudnn_enabled, cupy.__version__ = False, "14.0.1"
    assert described(probe.first_fault("chainer", lambda: chainer)).startswith("no_cudnn: CuPy 14.0.1 has no cuDNN")
    monkeypatch.setitem(sys.modules, "cupy", None)
    fault = probe.first_fault("chainer", lambda: chainer)
    assert fault.kind == "cpu_only" and "configs/chainer-cuda.json" in fault.remedy
