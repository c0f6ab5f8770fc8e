"""The GPUs that NVML lists, through its real bindings and a stand-in for the driver's library."""

import pynvml
import pytest

from opwatch.system import hardware
from opwatch.system.nvml import InstalledGpu, gpu_processes, gpus, listing

H100, T4 = "NVIDIA H100 80GB HBM3", "Tesla T4"
CPU = {"arch": "x86_64", "cpu": "AMD EPYC 7763 64-Core Processor", "num_cpu": "16", "ram": "135000000000"}
BOTH = {"count": 2, "name_0": H100, "name_1": T4}


# The descriptions and digests come from the release that parsed nvidia-smi. If one changes, stored series split.
@pytest.mark.parametrize(
    ("answers", "visible", "description", "digest"),
    [
        ({"nvml_init": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND}, None, "none", "9b7575"),
        ({"nvml_init": pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH}, None, "none", "9b7575"),
        ({"name": H100}, None, H100, "d0fffb"),
        ({"name": H100, "count": 2}, "1", f"{H100}, {H100}", "359c34"),
        (BOTH, None, f"{H100}, {T4}", "aefe5c"),
        (BOTH, "1", f"{H100}, {T4} (visible: 1)", "c5ca97"),
        (BOTH | {"handle_0": pynvml.NVML_ERROR_NO_PERMISSION}, None, T4, "54c616"),
    ],
)
def test_a_machine_keeps_the_name_of_its_stored_results(
    fake_driver, monkeypatch, answers, visible, description, digest
):
    monkeypatch.setattr(hardware.Machine, "get_defaults", lambda: CPU)
    monkeypatch.setattr(hardware.platform, "system", lambda: "Linux")
    monkeypatch.setattr(hardware, "_cpu_generation", str)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    fake_driver(**answers)
    found = hardware.Hardware.detect()
    assert (found.gpu, found.ram, found.name) == (description, "126GB", f"amd-epyc-7763-64-core-16cpu-{digest}")


def test_a_gpu_is_listed_even_if_its_capability_is_not_told(fake_driver):
    fake_driver(**BOTH, capability_1=0)
    assert gpus() == [InstalledGpu(H100, "550.54.15", (9, 0)), InstalledGpu(T4, "550.54.15", None)]
    assert listing().trouble is None


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"nvml_init": pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH}, "version mismatch"),
        ({"count": 2, "handle_1": pynvml.NVML_ERROR_GPU_IS_LOST}, "GPU is lost"),
        ({"count": 0}, "no device"),
        ({"name": "\udcf8"}, "unreadable name"),
    ],
)
def test_a_driver_that_lists_no_gpu_says_why(fake_driver, answers, words):
    fake_driver(**answers)
    assert gpus() == [] and words in listing().trouble


def test_a_lost_gpu_does_not_hide_the_users_of_another(fake_driver):
    fake_driver(count=2, handle_0=pynvml.NVML_ERROR_GPU_IS_LOST, pid_1=4711)
    assert gpu_processes() == {4711}


@pytest.mark.parametrize("handle", [0, pynvml.NVML_ERROR_GPU_IS_LOST])
def test_nvml_is_not_left_open_for_a_fork_to_inherit(fake_driver, handle):
    pynvml.nvmlInit()
    before = pynvml.nvmlLib.open_starts()
    fake_driver(handle=handle)
    gpus(), gpu_processes()
    assert pynvml.nvmlLib.open_starts() == before
    pynvml.nvmlShutdown()
