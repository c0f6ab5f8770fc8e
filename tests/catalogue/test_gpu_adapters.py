"""The adapters of PyTorch, Chainer and CuPy on the simulated GPU."""

import os

import pytest
from support import SIMULATED_CUDA, SUITE, host_build, run_in, worker_for

from opwatch.measure.discovery import describe

pytestmark = pytest.mark.real


def cases_of(worker, operator):
    cases = describe(worker, SUITE).cases
    return [case for case in cases if case.operator == operator and case.device == "cuda" and case.tier == "smoke"]


def test_pytorch_is_timed_by_its_events_and_its_profiler_lists_only_the_calls_own_kernels():
    build = host_build("torch", PYTHONPATH=SIMULATED_CUDA, SIMULATED_KERNEL_SECONDS="0.001")
    with worker_for(build, only_modules=("activation",)) as worker:
        worker.open(next(case for case in cases_of(worker, "tanh") if "time_gpu_forward" in case.name))
        assert worker.gpu == "0000:01:00.0"
        assert min(worker.run().samples) == pytest.approx(0.001, rel=0.001)
        assert worker.kernels().kernels == {"torch_tanh": (1, pytest.approx(0.001, rel=0.001))}
        assert worker.gpu_effort().bytes == 2 * 64 * 256 * 4


@pytest.mark.parametrize(("has_cudnn", "twin_skips"), [("", True), ("1", False)])
def test_chainers_plain_cases_run_with_or_without_cudnn(release_build, has_cudnn, twin_skips):
    build = release_build("7.8.1")
    path = os.pathsep.join([build.variables["PYTHONPATH"], SIMULATED_CUDA])
    build = build.with_variables(PYTHONPATH=path, SIMULATED_CUDNN=has_cudnn, OPWATCH_CHECKED=None)
    with worker_for(build, only_modules=("activation",)) as worker:
        ended = {case: worker.try_case(case, run_once=True) for case in cases_of(worker, "tanh") if case.is_timing}
    assert {case.metric.name for case in ended} == {"time", "gpu_time"}
    skipped = {(case.facts.library_off, failure.reason) for case, failure in ended.items() if failure}
    assert (
        skipped == {("cudnn", "this CuPy has no cuDNN, so the plain case already runs without it")}
        if twin_skips
        else not skipped
    )


FIRST_CALL = """
    import json, os
    from opwatch.asv_compat.runner import LoadedBenchmark
    from opwatch.measure.worker.open_case import OpenCase
    import cupy

    names, seen = ("CUDA_CACHE_DISABLE", "CUPY_CACHE_IN_MEMORY"), []
    cupy.listeners.append(lambda kernel, *times: seen.append([kernel, *map(os.environ.get, names)]))
    case = OpenCase(LoadedBenchmark(os.path.abspath("benchmarks"), "activation.Tanh.track_first_call-0"), None)
    case.set_up(".", fill_cache=False)
    case.run()
    print(json.dumps(seen))
"""


def test_a_first_call_finds_no_kernel_on_disk(workspace):
    with (workspace.folder / "benchmarks/activation.py").open("a") as stream:
        stream.write("\n\nclass Tanh(Tanh):\n    plans = True\n")
    seen = run_in(host_build("cupy"), FIRST_CALL, workspace.folder)
    # The driver reads its variable as CUDA starts, and CuPy its own at each compilation.
    assert seen[0][1] == "1"
    assert next(one for one in seen if one[0] == "cupy_tanh") == ["cupy_tanh", "1", "1"]
