"""`gpu_time`, its reports and the watch on the device, through real workers on the simulated GPU."""

import inspect
import json
import os
import sys
from dataclasses import replace
from itertools import chain, cycle, repeat
from types import SimpleNamespace

import pynvml
import pytest
from simulated_cuda import pynvml as simulated_nvml
from support import SIMULATED_CUDA, Workspace, host_build, run_in, worker_for

from opwatch.commands.sweep import sweep
from opwatch.contract.facts import Device
from opwatch.gpu import watch as gpu_watch
from opwatch.gpu.wording import conditions_text
from opwatch.labs import open_local_lab
from opwatch.measure import profiling
from opwatch.measure.comparison import compare
from opwatch.measure.discovery import describe
from opwatch.measure.options import WorkerOptions
from opwatch.measure.solo import measure_alone
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.comparison import Plan
from opwatch.model.grid import Grid
from opwatch.model.measurement import CaseFailed
from opwatch.model.selection import Selection
from opwatch.project.config_files import open_project
from opwatch.report.explanation import explanation_text
from opwatch.report.output import ReportFiles
from opwatch.system import nvml

pytestmark = pytest.mark.real

KERNEL = 0.001
OPERATORS = """
import os, time
from ._harness import Case, Operator, Product, normal

def _wait():
    end = time.perf_counter() + float(os.environ.get("DISPATCH_SECONDS", "0"))
    while time.perf_counter() < end:
        pass

class _Base(Operator):
    cases = [Case((64, 64), tier="smoke")]
    inputs = lambda shape: {"x": normal(shape)}
    reference = lambda x: x * x

class TwoKernels(_Base):
    def xp(xp, x):
        copied = xp.copy(x)
        _wait()
        if os.environ.get("WAITS"):
            xp.asnumpy(copied)
        return xp.square(copied) if os.environ.get("OTHER_KERNEL") else xp.multiply(copied, copied)

class Waits(_Base):
    xp = lambda xp, x: xp.square(xp.asnumpy(xp.copy(x)))

class InPlace(_Base):
    in_place = ["x"]
    xp = lambda xp, x: xp.square(x, out=x)

class Matrix(_Base):
    reference = lambda x: x @ x
    xp = lambda xp, x: xp.matmul(x, x)
    flops = lambda x: Product(64**3)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("gpu") / "project", tmp_path_factory.mktemp("env"), "cupy")
    for family in ("activation", "startup", "upsampling"):
        (workspace.folder / f"benchmarks/{family}.py").unlink()
    workspace.write("mine.py", OPERATORS)
    return workspace


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """The simulated device's sensors, in good health."""
    monkeypatch.setattr(nvml, "pynvml", simulated_nvml)
    monkeypatch.setattr(simulated_nvml, "device", SimpleNamespace(**vars(simulated_nvml.device)))
    monkeypatch.setattr(gpu_watch, "_PAUSES", (0, 0))
    monkeypatch.setattr(gpu_watch, "_watches", {})
    monkeypatch.setattr(nvml, "earlier_processes", frozenset)
    nvml.listing.cache_clear()
    yield simulated_nvml.device
    nvml.listing.cache_clear()


def build(**variables):
    return host_build("cupy", **{"SIMULATED_KERNEL_SECONDS": str(KERNEL), **variables})


def compared(project, pattern, base, head, plan=None):
    with WorkerPair.of(base, head, WorkerOptions(project.folder / "benchmarks")) as pair:
        return compare(pair, Selection((pattern,), device=Device.CUDA), plan or Plan(1.2))


def by_metric(comparison):
    return {finding.case.metric.name: finding.outcome() for finding in comparison.findings}


def test_slower_dispatch_shows_in_wall_time_and_not_in_gpu_time(project):
    found = by_metric(compared(project, "TwoKernels.time", build(), build(DISPATCH_SECONDS="0.004")))
    assert (found["time"].verdict, found["gpu_time"].verdict) == ("slower", "same")
    assert found["gpu_time"].head_value == pytest.approx(2 * KERNEL, rel=0.001)
    assert found["gpu_time"].includes_launch_gaps == ()


def test_a_slower_kernel_shows_in_gpu_time_though_dispatch_hides_it(project):
    base, head = (build(DISPATCH_SECONDS="0.002", SIMULATED_KERNEL_SECONDS=one) for one in ("0.0001", "0.000105"))
    (finding,) = compared(project, "TwoKernels.time_gpu", base, head, Plan(1.03)).findings
    assert (finding.verdict, finding.estimate.ratio) == ("slower", pytest.approx(1.05, abs=0.002))


def test_a_wait_on_one_side_does_not_hide_a_slower_kernel_on_the_other(project):
    base, head = build(WAITS="1", DISPATCH_SECONDS="0.004"), build(SIMULATED_KERNEL_SECONDS=str(1.5 * KERNEL))
    (finding,) = compared(project, "TwoKernels.time_gpu", base, head).findings
    assert (finding.verdict, finding.estimate.ratio) == ("slower", pytest.approx(1.5, rel=0.001))
    blind = (side.with_variables(SIMULATED_WITHOUT_CUPTI="1") for side in (base, head))
    comparison = compared(project, "TwoKernels.time_gpu", *blind)
    assert (comparison.exit_code(), "cupti-python" in comparison.findings[0].reason) == (2, True)


def test_a_time_with_launch_gaps_is_no_point_of_a_series(project):
    blind, options = build(SIMULATED_WITHOUT_CUPTI="1"), WorkerOptions(project.folder / "benchmarks")
    with worker_for(blind, project.folder / "benchmarks") as worker:
        suite = describe(worker, project.folder / "benchmarks")
    cases = Selection(("Waits.time_gpu",), device=Device.CUDA).pick(suite.cases)
    ((measurement,),) = measure_alone(blind, cases, options)
    assert (measurement.samples, measurement.failure.status) == ((), "skipped")
    assert "cupti-python" in measurement.failure.reason


def test_a_sweep_keeps_a_time_with_launch_gaps_and_says_so(project, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", SIMULATED_CUDA)
    monkeypatch.setenv("SIMULATED_WITHOUT_CUPTI", "1")
    selection, files = Selection(tier=None, metrics=("gpu_time",)), ReportFiles(tmp_path / "a.json")
    with open_local_lab(open_project(project.folder / "asv.conf.json")) as lab:
        assert sweep(lab, "Waits", [sys.executable], Grid(), selection, 1.03, files) == 0
    (row,) = json.loads(files.json.read_text())["cases"]
    assert (row["includes_launch_gaps"], row["rounds"], bool(row["throughput"])) == (["head"], 5, True)


@pytest.mark.parametrize(("total", "is_fault"), [("2000", False), (str(2**33), True)])
def test_a_gpu_that_something_else_has_filled_is_a_fault_and_a_small_one_is_not(project, total, is_fault):
    full = build(SIMULATED_FREE_BYTES="1000", SIMULATED_TOTAL_BYTES=total)
    (finding,) = compared(project, "Matrix.time_forward", full, full).findings
    assert (finding.verdict, finding.is_incomplete) == ("skipped", is_fault)


def test_calibration_can_slow_the_devices_clock(project):
    plan = Plan(1.03, injected_slowdowns={"mine.Matrix.time_gpu_forward('64x64', 'cuda')": 1.1})
    (finding,) = compared(project, "Matrix.time_gpu", build(), build(), plan).findings
    assert (finding.verdict, finding.estimate.ratio) == ("slower", pytest.approx(1.1))


def test_no_kept_sample_holds_a_switch_of_context(project, tmp_path):
    (tmp_path / "owner").touch()
    shared = build(SIMULATED_OWNER_FILE=str(tmp_path / "owner"))
    found = by_metric(compared(project, "Matrix.time", shared, shared, Plan(2)))
    assert found["gpu_time"].base_value == pytest.approx(KERNEL, rel=0.001)
    # A switch takes twenty times as long as the kernel.
    assert KERNEL < found["time"].base_value < 10 * KERNEL


STOCK_RUNNER = """
    import json, os
    from asv_runner.discovery import get_benchmark_from_name
    found = {}
    for name in ("InPlace", "Waits", "Matrix"):
        benchmark = get_benchmark_from_name(os.path.abspath("benchmarks"), f"mine.{name}.time_gpu_forward-0")
        assert not benchmark.do_setup()
        found[name] = {**benchmark.do_run(), **vars(benchmark.func.__self__.gpu_effort("forward"))}
    print(json.dumps(found))
"""


def test_each_call_starts_cold_and_on_fresh_data_and_one_that_waits_is_profiled(project):
    found = run_in(
        build(SIMULATED_KERNEL_SECONDS="0", SIMULATED_BYTES_A_SECOND="1e8", SIMULATED_FREE_BYTES="8000000"),
        STOCK_RUNNER,
        project.folder,
    )
    cold_write = 64 * 64 * 4 / 1e8
    assert found["InPlace"]["samples"] == pytest.approx([cold_write] * len(found["InPlace"]["samples"]), rel=0.001)
    assert [one["is_profiled"] for one in found.values()] == [False, True, False]
    assert min(found["Waits"]["samples"]) == pytest.approx(1.5 * cold_write, rel=0.001)
    matrix = found["Matrix"]
    assert (matrix["bytes"], matrix["flops"]) == (2 * 64 * 64 * 4, 2 * 64**3)
    assert matrix["peak_bytes"] == pytest.approx(1e8, rel=0.001)
    assert matrix["peak_flops"] == pytest.approx(2 * 128**3 / (128 * 128 * 4 / 1e8), rel=0.001)


def test_explain_ranks_kernels_and_names_one_that_was_replaced(project):
    sides = build(), build(OTHER_KERNEL="1", SIMULATED_KERNEL_SECONDS=str(1.5 * KERNEL))
    (finding,) = compared(project, "TwoKernels.time_gpu", *sides).findings
    found = profiling.explain(sides, finding.case, WorkerOptions(project.folder / "benchmarks"), "cupy")
    assert [(one.name, round(one.added_seconds / KERNEL, 2)) for one in found.kernels] == [
        ("cupy_square", 1.5),
        ("cupy_copy", 0.5),
        ("cupy_multiply", -1),
    ]
    assert found.model_dump()["different_kernels"] == {"base": ("cupy_multiply",), "head": ("cupy_square",)}
    assert "A different kernel was chosen" in explanation_text(finding.outcome(), found, "")
    assert found.leading(1, faster=False)[0].name == "cupy_square"


def test_sides_on_different_gpus_are_not_compared(project):
    comparison = compared(project, "Matrix.time_gpu", build(), build(SIMULATED_PCI_BUS_ID="0000:02:00.0"))
    assert (comparison.exit_code(), "different GPUs" in comparison.findings[0].reason) == (2, True)


def test_a_gpu_that_only_the_head_cannot_use_is_no_pass_and_no_fault_of_the_head(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.path.insert(0, {str(project.folder)!r})\n"
        "from benchmarks._contract.gpu_fault import GpuFault\n"
        "from benchmarks._gpu import guard\n"
        "guard._first_fault = lambda name: GpuFault('the driver is too old', 'Update it.')\n"
    )
    head = build(PYTHONPATH=os.pathsep.join([str(tmp_path), SIMULATED_CUDA]))
    comparison = compared(project, "Matrix.time_forward", build(), head)
    (outcome,) = by_metric(comparison).values()
    assert (outcome.verdict, outcome.machine_fault, comparison.exit_code()) == ("skipped", True, 2)
    assert "too old. Update it." in outcome.reason


def test_a_cpu_case_never_runs_in_a_process_that_has_started_cuda(project):
    project.write("later.py", "import os\ndef track_pid():\n    return os.getpid()\n")
    with worker_for(build(), project.folder / "benchmarks") as worker:
        cases = {case.benchmark.name: case for case in describe(worker, project.folder / "benchmarks").cases}
        on_gpu = cases["mine.Matrix.track_forward_memory"]
        worker.try_case(on_gpu)
        assert worker.gpu == "0000:01:00.0"
        # It would share the process, but for its device.
        later = cases["later.track_pid"]
        facts = replace(later.benchmark.facts, metric=on_gpu.metric)
        worker.open(replace(later, benchmark=replace(later.benchmark, facts=facts)))
        assert (worker.gpu, worker._cases_in_child) == (None, 1)
    (project.folder / "benchmarks/later.py").unlink()


def test_the_command_reports_rates_and_the_devices_state(project):
    variables = {"PYTHONPATH": SIMULATED_CUDA, "SIMULATED_KERNEL_SECONDS": "0.001"}
    sides = sys.executable, sys.executable
    report = project.report("compare", *sides, "--op", "matrix", "--metric", "gpu_time", "--factor", "1.2", **variables)
    (case,) = report["cases"]
    assert case["throughput"]["flop_per_s"] == pytest.approx(2 * 64**3 / KERNEL, rel=0.001)
    assert case["throughput"]["share_of_peak"] == pytest.approx(1 / 8, rel=0.01)
    assert "TFLOP/s, 13% of the measured peak" in project.output or "TFLOP/s, 12% of the" in project.output
    assert "SM at 1500 MHz; memory at 2600 MHz; no throttling" in project.output


def watched(own_processes=2):
    watch, tries = gpu_watch.watch_of(["0000:01:00.0"]), []

    def measure():
        tries.append(len(tries))
        watch.look()
        return tries[-1]

    return watch.undisturbed(measure, own_processes)


def at_first(values, then):
    return chain(values, repeat(then)).__next__


@pytest.mark.parametrize(
    ("sensors", "discarded"),
    [
        ({"reasons": at_first([0x20], 0)}, 1),
        ({"reasons": at_first([0, 0x80], 0)}, 1),
        ({"sm_mhz": at_first([1900, 1300], 1500)}, 1),
        ({"processes": at_first([[1, 2, 3]], [1, 2]), "busy": lambda: [3]}, 1),
        ({"reasons": lambda: 0x4}, 0),
        ({"processes": lambda: [1, 2, 3]}, 0),
        ({"processes": lambda: [1, 2], "busy": lambda: [1, 2]}, 0),
    ],
    ids=["heat", "power brake", "swinging clock", "busy neighbour", "steady power cap", "idle neighbour", "only us"],
)
def test_a_spoilt_round_is_discarded_and_timed_again(device, sensors, discarded):
    vars(device).update(sensors)
    kept, seen = watched()
    assert (kept, seen.discarded_rounds, seen.sm_mhz) == (discarded, discarded, (1500, 1500))


@pytest.mark.parametrize(("busy", "discarded"), [([8, 9], 0), ([7], 1)])
def test_in_a_container_an_earlier_process_is_told_from_ours(device, monkeypatch, busy, discarded):
    monkeypatch.setattr(nvml, "earlier_processes", lambda: frozenset([7]))
    vars(device).update(processes=lambda: [7, 8, 9], busy=at_first([busy], []))
    seen = watched()[1]
    assert (seen.other_processes, seen.discarded_rounds) == (1, discarded)


@pytest.mark.parametrize(
    ("listed", "busy", "discarded"),
    [
        ([7], [7], 0),
        ([7, 8], [7], 0),
        ([7, 8], [7, 8], 1),
        ([os.getpid(), 8], [8], 1),
        ([os.getpid(), 8], [os.getpid()], 0),
    ],
    ids=["in a container", "idle neighbour there", "busy neighbour there", "busy neighbour", "idle neighbour"],
)
def test_a_process_that_times_itself_is_not_its_own_neighbour(device, monkeypatch, listed, busy, discarded):
    monkeypatch.setattr(nvml, "earlier_processes", lambda: frozenset(listed))
    vars(device).update(processes=lambda: listed, busy=at_first([busy], []))
    seen = watched(own_processes=None)[1]
    assert (seen.other_processes, seen.discarded_rounds) == (len(listed) - 1, discarded)


def test_a_kernel_that_always_runs_into_the_power_cap_is_measured(device):
    vars(device).update(reasons=lambda: 0x4, sm_mhz=cycle([1980, 1400]).__next__)
    seen = watched()[1]
    assert (seen.sm_mhz, seen.throttling, seen.discarded_rounds) == ((1400, 1980), ("power cap",), 1)


def test_what_the_driver_does_not_tell_is_not_reported_as_clean(device):
    def unsupported():
        raise simulated_nvml.NVMLError(simulated_nvml.NVML_ERROR_NOT_SUPPORTED)

    vars(device).update(reasons=unsupported, processes=unsupported)
    assert "throttling unknown; other processes: unknown" in conditions_text(watched()[1])


def test_lasting_trouble_is_a_fault_of_the_machine_and_later_cases_do_not_wait(device):
    readings = []
    device.reasons = lambda: readings.append(1) or 0x40
    for expected in (6, 10):
        with pytest.raises(CaseFailed, match=r"throttled \(heat\)") as raised:
            watched()
        assert (raised.value.failure.is_machine_fault, len(readings)) == (True, expected)


def test_the_simulated_sensors_have_the_real_librarys_names_and_none_that_sets_anything():
    for name, value in vars(simulated_nvml).items():
        if name.lower().startswith("nvml") and callable(value):
            assert "Set" not in name
            assert list(inspect.signature(getattr(pynvml, name)).parameters) == list(
                inspect.signature(value).parameters
            )
        elif name.lower().startswith("nvml"):
            assert getattr(pynvml, name) == value
