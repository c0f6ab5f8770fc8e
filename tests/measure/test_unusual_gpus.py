"""MIG slices, builds for ROCm, memory that the host shares, and a driver that fails: each works, or says why not."""

import pynvml
import pytest
from asv.config import Config
from support import SIMULATED_CUDA, SUITE, host_build, run_in, worker_for

from opwatch.gpu import watch as gpu_watch
from opwatch.labs.local import LocalLab
from opwatch.measure.discovery import describe
from opwatch.model.measurement import CaseFailed
from opwatch.project.project import Project
from opwatch.results.machines import save_machine
from opwatch.system import nvml
from opwatch.system.errors import OpwatchError
from opwatch.system.hardware import Hardware

SMALL, LARGE = "NVIDIA Test MIG 1g.10gb", "NVIDIA Test MIG 3g.40gb"
SLICES = {"slices": 7, "name_10": SMALL, "name_12": SMALL, "name_13": LARGE}
BUS_ID = "0000:07:00.0"
INTEGRATED, USES_HOST_PAGE_TABLES = "18", "100"


def simulated(framework, **variables):
    return host_build(framework, PYTHONPATH=SIMULATED_CUDA, **variables)


def relu_on(worker, device):
    timings = (case for case in describe(worker, SUITE).cases if case.is_timing)
    return next(case for case in timings if (case.operator, case.device) == ("relu", device))


@pytest.fixture
def worker_of():
    return lambda build: worker_for(build, only_modules=("activation",))


def test_a_machine_is_named_after_the_size_of_its_slice(fake_driver, monkeypatch):
    def gpu_with(visible):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        fake_driver(**SLICES)
        return Hardware.detect().gpu

    assert [gpu_with(one) for one in ("MIG-10-abcd", "MIG-12", "MIG-13-abcd,MIG-10-abcd")] == [SMALL, SMALL, LARGE]
    assert gpu_with("0") == f"{SMALL}, {SMALL}, {LARGE} (visible: 0)"


def test_a_container_that_sees_one_slice_need_not_name_it(fake_driver):
    fake_driver(slices=7, name_13=LARGE)
    assert nvml.gpus() == [nvml.InstalledGpu(LARGE, "550.54.15", (9, 0))]


@pytest.mark.parametrize(("ours", "is_disturbed"), [("MIG-10-abcd", False), ("MIG-13-abcd", True), ("", True)])
def test_only_a_process_on_our_slice_is_a_neighbour(fake_driver, monkeypatch, ours, is_disturbed):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ours or "0")
    monkeypatch.setattr(gpu_watch, "_PAUSES", ())
    # The whole GPU lists the processes of all its slices.
    fake_driver(**SLICES, pid_0=4711, pid_13=4711)
    monkeypatch.setattr(nvml, "earlier_processes", nvml.gpu_processes)
    watch = gpu_watch.GpuWatch(f"{BUS_ID} {ours}".strip())
    assert nvml.gpu_processes() == ({4711} if is_disturbed else set())
    if is_disturbed:
        with pytest.raises(CaseFailed, match="another process is using the GPU"):
            watch.undisturbed(list, own_processes=0)
    else:
        assert watch.undisturbed(list, own_processes=0)[1].other_processes == 0


@pytest.mark.real
def test_sides_on_two_slices_of_one_gpu_are_not_compared(worker_of):
    addresses = []
    for visible in ("MIG-10-abcd", "MIG-13-abcd"):
        with worker_of(simulated("cupy", CUDA_VISIBLE_DEVICES=visible)) as worker:
            worker.open(relu_on(worker, "cuda"))
            addresses.append(worker.gpu)
    with pytest.raises(CaseFailed, match=r"different GPUs, 0000:01:00\.0 MIG-10-abcd and 0000:01:00\.0 MIG-13-abcd"):
        gpu_watch.watch_of(addresses)


@pytest.mark.real
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_build_for_rocm_skips_its_cuda_cases_and_runs_the_others(worker_of, framework):
    with worker_of(simulated(framework, SIMULATED_ROCM="1")) as worker:
        failure = worker.try_case(relu_on(worker, "cuda"))
        assert framework == "cupy" or worker.try_case(relu_on(worker, "cpu"), run_once=True) is None
    assert (failure.status, failure.is_machine_fault) == ("skipped", False), failure.reason
    assert "built for ROCm" in failure.reason


@pytest.mark.real
@pytest.mark.parametrize(("rocm", "used"), [("", [["cupy", 0]]), ("1", [])])
def test_own_work_on_rocm_gets_no_gpu_time(rocm, used):
    code = """
        import cupy, json, runpy
        cupy.ones(4)
        print(json.dumps(runpy.run_path("benchmarks/_work/devices.py")["cuda_devices_in_use"]()))
    """
    assert run_in(simulated("cupy", SIMULATED_ROCM=rocm), code) == used


# The machine has 4 GB available, of which 3 GB are page cache. The case needs so many GB on the host and the device.
FITTING = """
    import json
    from benchmarks._frameworks import under_test
    from benchmarks._gpu import device
    from benchmarks._harness.declare import capacity

    device.available_bytes = capacity.available_bytes = lambda: 4e9
    capacity._CGROUP_LIMITS = ()
    gpu, reasons = under_test()("cuda", None).gpu, []
    for on_host, on_device in ((3.5, 0.9), (0, 2), (2, 0.9)):
        try:
            reasons.append(capacity.require_memory(on_host * 1e9, on_device * 1e9, gpu))
        except capacity.Unsupported as error:
            reasons.append(str(error).partition(";")[0].removeprefix("needs about "))
    print(json.dumps(reasons))
"""
SHARED, OWN = "4.4 GB of unified memory", "2.0 GB of device memory"


@pytest.mark.real
@pytest.mark.parametrize(
    ("framework", "attribute", "reasons"),
    [
        ("cupy", "", [None, OWN, None]),
        ("cupy", INTEGRATED, [SHARED, None, None]),
        ("torch", INTEGRATED, [SHARED, None, None]),
        ("cupy", USES_HOST_PAGE_TABLES, [SHARED, OWN, None]),
    ],
    ids=["a card", "GB10", "GB10 in PyTorch", "GH200"],
)
def test_memory_that_the_host_and_the_device_share_counts_once(framework, attribute, reasons):
    build = simulated(framework, SIMULATED_ATTRIBUTES=attribute, SIMULATED_FREE_BYTES=str(10**9))
    assert run_in(build, FITTING) == reasons


@pytest.fixture
def store_machine(tmp_path):
    config = {"repo": "releases", "results_dir": str(tmp_path), "opwatch": {"framework": "numpy"}}
    project = Project(Config.from_json(config))

    def store(name=None):
        machine = LocalLab(project, machine_name=name).machine()
        save_machine(machine, project.results_dir)
        return machine.name

    return store


def test_a_driver_that_fails_once_leaves_the_machine_its_name(fake_driver, store_machine):
    usual = store_machine()
    fake_driver(nvml_init_once=pynvml.NVML_ERROR_UNKNOWN)
    assert store_machine() == usual


def test_a_driver_that_keeps_failing_starts_new_series_only_if_asked(fake_driver, store_machine):
    usual = store_machine()
    fake_driver(nvml_init=pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    without_gpu = Hardware.detect().name
    with pytest.raises(OpwatchError, match=f"version mismatch.*'{usual}'.*--machine {without_gpu}"):
        store_machine()
    assert store_machine(without_gpu) == store_machine() == without_gpu != usual


def test_a_machine_without_a_driver_may_join_one_that_has_a_gpu(fake_driver, store_machine, capsys):
    usual = store_machine()
    fake_driver(nvml_init=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    assert store_machine() != usual
    assert "driver" not in capsys.readouterr().err


def test_a_first_run_under_a_failing_driver_goes_on_and_says_so(fake_driver, store_machine, capsys):
    fake_driver(nvml_init=pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    assert store_machine() in (said := capsys.readouterr().err)
    assert "Driver Not Loaded" in said
