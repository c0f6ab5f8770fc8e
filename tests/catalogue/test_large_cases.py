"""Cases that fill a GPU: where they appear, and what their check finds."""

from dataclasses import replace

import pytest
from support import SUITE, Workspace, host_build, run_in, worker_for

from opwatch.contract.facts import Device, Tier
from opwatch.measure.discovery import declared_suite, describe
from opwatch.model.selection import Selection

pytestmark = pytest.mark.real

# Each is right on its tile. At 1 MB, the large case has 2,048 rows.
FAULTS = """
import numpy as np
from ._harness import Case, Operator, normal
class _Base(Operator):
    cases = [Case((32, 128))]
    large_case = True
    reference = lambda x: x * x
class _Weighted(_Base):
    inputs = lambda shape: {"x": normal(shape), "w": normal(shape[1:])}
    reference = lambda x, w: x * w
    xp = lambda xp, x, w: x * w
class _Mean(_Base):
    reference = lambda x: (x * x).mean()
def _spoilt(y, row=1500):
    y[row:row + 1, 77] += 0.1
    return y
def _wrapped(x):
    return x[np.arange(len(x)) % 1024]
def _writing(x):
    y = x * x
    _spoilt(x)
    return y
seen, calls = {}, []
def _remembered(key, value):
    return seen.setdefault(key, value).copy() if len(value) > 32 else value
def _late(x):
    calls.append(len(x))
    return _spoilt(x * x) if calls.count(2048) > 3 else x * x
class Right(_Base):
    xp = lambda xp, x: x * x
    cupy_backward = lambda xp, x, gy: 2 * x * gy
class RightMean(_Mean):
    xp = lambda xp, x: (x * x).mean()
    cupy_backward = lambda xp, x, gy: 2 * x * gy / x.size
class RightSum(_Base):
    reference = lambda x: (x * x).sum(0)
    xp = lambda xp, x: (x * x).sum(0)
    cupy_backward = lambda xp, x, gy: 2 * x * gy
class RightWeighted(_Weighted):
    cupy_backward = lambda xp, x, w, gy: [gy * w, (gy * x).sum(0)]
class FarElement(_Base):
    xp = lambda xp, x: _spoilt(x * x)
class Wraps(_Base):
    xp = lambda xp, x: _wrapped(x) ** 2
class ReadsNextRepeat(_Base):
    xp = lambda xp, x: np.roll(x, 32, 0) ** 2
class MeanWraps(_Mean):
    xp = lambda xp, x: (_wrapped(x) ** 2).mean()
class Short(_Base):
    xp = lambda xp, x: (x * x)[:1024]
class Narrow(_Base):
    xp = lambda xp, x: (x * x).astype("float64" if len(x) > 32 else "float32")
class Stale(_Base):
    xp = lambda xp, x: _remembered("forward", x * x)
class Sampled(_Base):
    xp = lambda xp, x: _remembered((x[0, 0], x[-1, -1]), x * x)
class Late(_Base):
    xp = lambda xp, x: _late(x)
class Writes(_Base):
    xp = lambda xp, x: _writing(x)
class FarGradient(Right):
    cupy_backward = lambda xp, x, gy: _spoilt(2 * x * gy)
class StaleGradient(Right):
    cupy_backward = lambda xp, x, gy: _remembered("backward", 2 * x * gy)
class WritesGradient(Right):
    cupy_backward = lambda xp, x, gy: (2 * x * gy, _spoilt(gy))[0]
class WeightWraps(_Weighted):
    cupy_backward = lambda xp, x, w, gy: [gy * w, _wrapped(gy * x).sum(0)]
class WeightSlightsLastRow(_Weighted):
    # Too small a share of the whole sum to show there.
    cupy_backward = lambda xp, x, w, gy: [gy * w, (gy * x).sum(0) - 0.2 * (len(x) > 32) * (gy * x)[-1]]
class Scan(_Base):
    reference = lambda x: x.cumsum(0)
    xp = lambda xp, x: x.cumsum(0)
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("large"), "env")
    workspace.write("faults.py", FAULTS)
    folder = workspace.folder / "benchmarks"
    with worker_for(host_build("cupy", OPWATCH_LARGE_MB="1"), folder) as worker:
        cases = {case.name: case for case in describe(worker, folder).cases}

        def attempt(name, direction):
            return worker.try_case(cases[f"faults.{name}.time_{direction}('2048x128 large', 'cuda')"])

        yield attempt


@pytest.mark.parametrize(
    ("name", "direction", "words"),
    [
        ("FarElement", "forward", "the output is wrong: at (1500, 77)"),
        ("Wraps", "forward", "the output is wrong: at (10"),
        ("ReadsNextRepeat", "forward", "the output is wrong"),
        ("MeanWraps", "forward", "wrong in 1 of 1 places"),
        ("Short", "forward", "shape (1024, 128), but should have (2048, 128)"),
        ("Narrow", "forward", "the type float64"),
        ("Stale", "forward", "the first call was right, but later"),
        ("Sampled", "forward", "the first call was right, but later"),
        ("Late", "forward", "after many calls"),
        ("Writes", "forward", "wrote into its argument x"),
        ("FarGradient", "backward", "the gradient of x is wrong: at (1500, 77)"),
        ("StaleGradient", "backward", "the first call was right, but later"),
        ("WritesGradient", "backward", "wrote into its argument gy"),
        ("WeightWraps", "backward", "the gradient of w"),
        ("WeightSlightsLastRow", "backward", "the gradient of w from the last rows"),
    ],
)
def test_a_kernel_that_is_wrong_only_at_the_large_size_fails(faults, name, direction, words):
    failure = faults(name, direction)
    assert (failure.status, words in failure.reason) == ("wrong", True), failure.reason


@pytest.mark.parametrize("name", ["Right", "RightMean", "RightSum", "RightWeighted"])
def test_rows_means_sums_and_weights_pass(faults, name):
    assert faults(name, "backward") is None


def test_an_operator_whose_rows_depend_on_each_other_is_not_blamed(faults):
    failure = faults("Scan", "forward")
    assert (failure.status, "large_case = False" in failure.reason) == ("skipped", True)


FIRST_CALLS = """
import json
from benchmarks._harness import PreparedCase
from benchmarks.pointwise import Exp

def verdict(error):
    prepared = PreparedCase(Exp, "256x1024 large", "cuda")
    output = prepared.workload.forward()
    output[100:101, 77] += error
    try:
        prepared.check_first_call(output)
    except AssertionError as wrong:
        return str(wrong)
print(json.dumps([verdict(0), verdict(1)]))
"""


def test_every_row_of_a_first_call_is_compared_with_the_tile():
    right, wrong = run_in(host_build("cupy", OPWATCH_LARGE_MB="1"), FIRST_CALLS)
    assert right is None
    assert "the output is wrong: at (100, 77)" in wrong


def test_a_small_device_skips_and_names_the_variable():
    with worker_for(host_build("cupy", SIMULATED_FREE_BYTES=str(10**9))) as worker:
        cases = {case.name: case for case in describe(worker, SUITE).cases}
        failure = worker.try_case(cases["pointwise.Exp.time_forward('65536x1024 large', 'cuda')"])
    assert failure.status == "skipped"
    assert "4.3 GB of device memory; 1.0 GB is free. OPWATCH_LARGE_MB" in failure.reason


@pytest.fixture(scope="module")
def torch_cases():
    return declared_suite(SUITE, "torch").cases


def large_among(cases):
    return [case for case in cases if (case.work or "").endswith(" large")]


def test_each_family_has_large_cases_on_cuda_only(torch_cases):
    large = large_among(torch_cases)
    families = (
        "pointwise activation reduction normalization loss pooling convolution upsampling linalg indexing sorting"
    )
    assert {case.benchmark.module for case in large if case.tier == Tier.STANDARD} >= set(families.split())
    assert {case.device for case in large} == {Device.CUDA}
    assert {case.tier for case in large} == {Tier.STANDARD, Tier.WIDE}


def test_without_a_gpu_they_are_selected_only_on_request(torch_cases):
    relu = Selection(operators=("relu",), metrics=("time",), passes=("forward",), without_gpu=True)
    assert large_among(relu.pick(torch_cases)) == []
    for asking in (replace(relu, device=Device.CUDA), replace(relu, patterns=("large",)), replace(relu, tier=None)):
        assert [case.work for case in large_among(asking.pick(torch_cases))] == ["67136x1000 large"]
    assert len(large_among(replace(relu, without_gpu=False).pick(torch_cases))) == 1
    for metrics, has_gpu_time in (((), False), (("time", "gpu_time"), True)):
        assert any(case.times_device for case in replace(relu, metrics=metrics).pick(torch_cases)) == has_gpu_time


@pytest.mark.slow
def test_another_size_has_other_names_and_zero_has_none(torch_cases):
    names = {case.name for case in torch_cases}
    smaller = declared_suite(SUITE, "torch", OPWATCH_LARGE_MB="64").cases
    assert {case.name for case in smaller} - names == {case.name for case in large_among(smaller)} != set()
    exp = next(case.benchmark for case in smaller if case.benchmark.name == "pointwise.Exp.time_forward")
    assert exp.params[0][-2:] == ("'65536x1024 large'", "'16384x1024 large'")
    without = declared_suite(SUITE, "torch", OPWATCH_LARGE_MB="0").cases
    assert names - {case.name for case in without} == {case.name for case in large_among(torch_cases)}


def test_a_bad_size_is_named():
    broken = declared_suite(SUITE, "cupy", OPWATCH_LARGE_MB="1GB").broken
    assert "OPWATCH_LARGE_MB is '1GB'" in broken[0].reason


# Runs large cases on the CPU, where nothing else does.
ON_THE_CPU = """
import dataclasses, importlib, json, re
from benchmarks._harness import PreparedCase
from benchmarks._harness.suite import CATALOGUE_MODULES

passed = []
for module in CATALOGUE_MODULES:
    for name, operator in list(vars(importlib.import_module(f"benchmarks.{{module}}")).items()):
        for case in vars(operator).get("cases_by_label", {{}}).values() if isinstance(operator, type) else ():
            if case.variation.only_device == "cuda" and re.fullmatch({names!r}, name):
                case.variation = dataclasses.replace(case.variation, only_device="cpu")
                prepared = PreparedCase(operator, case, "cpu")
                for direction in ("forward", "backward"):
                    if operator.has_pass(direction, case):
                        prepared.warm_up(direction)
                passed.append(name)
print(json.dumps(passed))
"""
# One of each kind: rows, weights, batch statistics, a mean, a sum, indexes, integer results and randomness.
KINDS = "Relu Linear BatchNormalization SoftmaxCrossEntropy GaussianNll Upsampling2D Argmax Dropout"


def test_each_kind_of_operator_passes_in_pytorch():
    passed = run_in(host_build("torch", OPWATCH_LARGE_MB="1"), ON_THE_CPU.format(names=KINDS.replace(" ", "|")))
    assert set(passed) == set(KINDS.split())


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "least"), [("torch", 200), ("chainer", 100)])
def test_every_large_case_passes(framework, least, release_build):
    build = release_build("7.8.1") if framework == "chainer" else host_build(framework)
    assert len(run_in(build.with_variables(OPWATCH_LARGE_MB="1"), ON_THE_CPU.format(names=".*"))) > least
