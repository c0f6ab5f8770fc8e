"""The wide tier: what it holds, that its cases are right, and that its check still fails a wrong answer."""

import random

import pytest
from check_variants import failures_of, wide_timings
from support import SUITE, Workspace, host_build, worker_for

from opwatch.contract.facts import Device, Mode, Tier
from opwatch.contract.messages import Status
from opwatch.measure.discovery import declared_suite, describe
from opwatch.project.frameworks import FRAMEWORKS

pytestmark = pytest.mark.real

SAMPLE = 120


@pytest.fixture(scope="module")
def listed():
    return {name: declared_suite(SUITE, name, OPWATCH_TIER="wide") for name in FRAMEWORKS}


def operators_with(suite, **variant):
    return {case.operator for case in suite.cases if vars(case.facts).items() >= variant.items() and case.work}


def test_the_catalogue_is_as_wide_as_the_docs_say(listed):
    assert not any(suite.broken for suite in listed.values())
    assert len(set().union(*map(operators_with, listed.values()))) >= 400
    torch = listed["torch"]
    assert len(operators_with(torch, dtype="bfloat16")) >= 100
    assert len(operators_with(torch, mode="inference")) >= 100
    assert len(operators_with(torch, mode="autocast")) >= 5
    compiled = operators_with(torch, mode="compile")
    assert len(compiled) >= 15
    assert {case.operator for case in torch.cases if case.metric.name == "compile_time"} == compiled
    assert compiled <= {case.operator for case in torch.cases if "compile changing_shape" in case.name}


def test_variants_change_no_declared_case(listed):
    def declared(suite):
        return {(case.name, case.version, case.index) for case in suite.cases if not case.benchmark.facts.is_generated}

    plain = declared_suite(SUITE, "torch")
    assert not any(one.facts.is_generated for one in plain.benchmarks)
    assert declared(plain) == declared(listed["torch"])
    assert {case.tier for case in listed["torch"].cases if case.benchmark.facts.is_generated} == {Tier.WIDE}


@pytest.mark.parametrize(
    ("framework", "stride"),
    [("torch", 5), ("numpy", 5), *(pytest.param(name, 1, marks=pytest.mark.slow) for name in FRAMEWORKS)],
)
def test_every_declared_case_and_a_sample_of_the_variants_are_right(framework, stride, release_build):
    # At their full size, the large cases would take minutes on the simulated GPU.
    build = release_build("7.8.1") if framework == "chainer" else host_build(framework, OPWATCH_LARGE_MB="1")
    cases = wide_timings(build, device=Device.CUDA if framework == "cupy" else Device.CPU)
    variants = [case for case in cases if case.benchmark.facts.is_generated and case.mode != Mode.COMPILE]
    chosen = [case for case in cases if not case.benchmark.facts.is_generated] + random.Random(0).sample(
        variants, SAMPLE
    )
    failures = failures_of(build, chosen[::stride])
    # The CPU build has no torchvision.
    assert {case.name: why.reason for case, why in failures.items() if not why.lacks_companion} == {}


PLANTED = """
import numpy as np
from ._harness import Case, Operator, normal, numbers
from ._harness.variant_rules import ANY_TYPE, POINTWISE, REDUCTION

class Right(Operator):
    cases = [Case((32, 64))]
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype), "y": numbers(shape, dtype)}
    reference = torch = xp = "multiply"
    variants = POINTWISE.but(dtypes=ANY_TYPE).also("autocast")

def spoilt(y):
    return ~y if "bool" in str(y.dtype) else y + 1 if "int" in str(y.dtype) else y * 1.125

class Wrong(Right):
    torch = xp = lambda api, x, y: spoilt(x * y)

class WrongSum(Operator):
    cases = [Case((4, 65536), axis=1)]
    reference = lambda x, axis: x.sum(axis)
    torch = xp = lambda api, x, axis: spoilt(x.sum(axis))
    variants = REDUCTION.but(shapes=())

class IgnoresStrides(Right):
    torch = lambda torch, x, y: x * y.as_strided(y.shape, x.new_empty(y.shape).stride())
    xp = None
    variants = POINTWISE.but(shapes=(), dtypes=(), values=(), layouts=["transposed"], modes=())

class HidesNan(Right):
    torch = xp = lambda api, x, y: api.nan_to_num(x * y)
    variants = POINTWISE.but(shapes=(), dtypes=(), layouts=(), spellings=(), modes=())

class Flushes(HidesNan):
    torch = xp = lambda api, x, y: (z := x * y) * (abs(z) > 1e-37)

class Upcasts(Right):
    torch = lambda torch, x, y: (x * y).float()
    xp = None
    variants = POINTWISE.but(shapes=(), dtypes=["bfloat16"], layouts=(), values=(), modes=())

class OwnVariants(Operator):
    variants = [(8, 8)]
    cases = [Case(shape) for shape in variants]
    reference = lambda x: x.reshape(64)
    torch = xp = lambda api, x: x.reshape(64)

def in_mode(torch, x):
    is_on = torch.is_inference_mode_enabled() or (x @ x).dtype == torch.bfloat16
    return x * 1 if is_on else x * 0

class NeedsMode(Operator):
    cases = [Case((8, 8))]
    differentiable = False
    reference = lambda x: x
    torch = in_mode
    variants = POINTWISE.but(shapes=(), dtypes=(), layouts=(), values=()).also("autocast")

class Compiled(Right):
    variants = POINTWISE.but(shapes=(), dtypes=(), layouts=(), values=(), spellings=(), modes=["compile"])
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory, env_dir):
    workspace = Workspace(tmp_path_factory.mktemp("planted"), env_dir)
    workspace.write("planted.py", PLANTED)
    folder = workspace.folder / "benchmarks"

    def statuses(framework, owner, method="time_forward_variant", **variables):
        build = host_build(framework, OPWATCH_TIER="wide", **variables)
        with worker_for(build, folder, only_modules=("planted",)) as worker:
            cases = [case for case in describe(worker, folder).cases if case.device == Device.CPU]
            found = {
                case: worker.try_case(case) for case in cases if case.name.startswith(f"planted.{owner}.{method}(")
            }
        assert found
        return {case.name.split("'")[1]: why and why.status for case, why in found.items()}

    return statuses


@pytest.mark.parametrize("framework", ["torch", pytest.param("numpy", marks=pytest.mark.slow)])
def test_a_planted_wrong_answer_fails_in_every_type_and_variant(planted, framework):
    right = planted(framework, "Right")
    assert set(right.values()) == {None}
    types = {"float16", "float64", "uint8", "int64", "bool", "complex64", *["bfloat16"] * (framework == "torch")}
    assert {f"32x64 {word}" for word in (*types, "operator", "out", "in_place", "y:broadcast")} <= set(right)
    assert set(planted(framework, "Wrong").values()) == {Status.WRONG}
    assert set(planted(framework, "WrongSum").values()) == {Status.WRONG}
    assert {label for label, status in planted(framework, "HidesNan").items() if status} == {"32x64 nan"}
    assert {label for label, status in planted(framework, "Flushes").items() if status} == {"32x64 subnormal"}


def test_a_wrong_type_or_stride_fails(planted):
    assert planted("torch", "Upcasts") == {"32x64 bfloat16": Status.WRONG}
    assert planted("torch", "IgnoresStrides") == {
        "32x64 transposed": None,
        "32x64 y:transposed": Status.WRONG,
        "32x64 x+y:transposed": Status.WRONG,
    }
    assert set(planted("torch", "Right", "time_backward_variant").values()) == {None}


def test_a_variant_that_does_not_fit_a_users_operator_is_skipped(planted):
    found = planted("numpy", "OwnVariants")
    assert (found["8x8 float64"], found["1x8"]) == (None, Status.SKIPPED)


def test_modes_are_on_during_the_call(planted):
    assert planted("torch", "NeedsMode") == {"8x8 inference": None, "8x8 autocast": None}


@pytest.mark.slow
def test_compiled_cases_run_and_never_fall_back_to_eager(planted, tmp_path):
    assert set(planted("torch", "Compiled", OPWATCH_CHECKED=str(tmp_path)).values()) == {None}
    assert list(tmp_path.glob("compiled/*/*.so"))
    assert set(planted("torch", "Compiled", TORCHDYNAMO_DISABLE="1").values()) == {Status.SKIPPED}


def test_a_misspelt_variant_is_an_error(workspace):
    workspace.write("mine.py", "from ._harness.variant_rules import GENERAL\nGENERAL.but(dtypes=['flaot64'])\n")
    [broken] = declared_suite(workspace.folder / "benchmarks", "numpy").broken
    assert "`dtypes` of the variants has 'flaot64'" in broken.reason
