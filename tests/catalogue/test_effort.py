"""The bytes and the arithmetic of a call, and the cases whose library changes nothing."""

import pytest
from support import host_build, run_in

pytestmark = pytest.mark.real

EFFORTS = """
import dataclasses, json, warnings
from benchmarks import convolution, linalg, loss, pointwise, recurrent, sparse
from benchmarks._harness.asv.effort import bytes_moved, flops
from benchmarks._harness import PreparedCase
from benchmarks._harness.asv.prepared import prepare

warnings.simplefilter("ignore")
class ConstantWeights(linalg.Linear):
    inputs = lambda shape, width: {**(given := linalg.Linear.inputs(shape, width)), "W": given["W"].constant()}
large = linalg.Linear.cases_by_label["256x1024 width=512 large"]
large.variation = dataclasses.replace(large.variation, only_device="cpu")
cases = {
    "linear": prepare(linalg.Linear, "128x512 width=512", "cpu"),
    "constant": prepare(ConstantWeights, "128x512 width=512", "cpu"),
    "large": PreparedCase(linalg.Linear, large, "cpu"),
    "steps": prepare(linalg.Linear, "128x512 width=512 changing_shape", "cpu"),
    "convolution": prepare(convolution.Convolution2D, "2x3x32x32 filters=3x3x5x5", "cpu"),
    "transposed": prepare(convolution.Deconvolution2D, "2x3x32x32 filters=3x3x5x5", "cpu"),
    "attention": prepare(recurrent.Attention, "2x8x64x64", "cpu"),
    "lists": prepare(recurrent.NStepRnn, "5x16x128 layers=1", "cpu"),
    "scalar": prepare(loss.MeanSquaredError, "256x1024", "cpu"),
    "sparse": prepare(sparse.SparseMatmul, "512x512 density=0.02 form=coo", "cpu"),
}
passes = lambda name: ["forward"] if name in ("steps", "sparse") else ["forward", "backward"]
print(json.dumps({
    name: {key: [count(case, one) for one in passes(name)] for key, count in (("bytes", bytes_moved), ("flops", flops))}
    for name, case in cases.items()
}))
"""


@pytest.fixture(scope="module")
def efforts():
    return run_in(host_build("torch", OPWATCH_TIER="wide", OPWATCH_LARGE_MB="1"), EFFORTS)


@pytest.mark.parametrize(
    ("name", "multiply_adds", "passes"),
    [
        ("linear", 128 * 512 * 512, [1, 2]),
        ("constant", 128 * 512 * 512, [1, 1]),
        ("large", 256 * 1024 * 512, [1, 2]),
        ("steps", sum(range(16, 129, 16)) * 512 * 512, [1]),
        ("convolution", 2 * 3 * 28 * 28 * 75, [1, 2]),
        ("transposed", 2 * 3 * 32 * 32 * 75, [1, 2]),
        ("attention", 2 * 16 * 64**3, [1, 2]),
        ("lists", 5 * 16 * 2 * 128 * 128, [1, 2]),
    ],
)
def test_a_backward_pass_is_counted_by_its_gradients(efforts, name, multiply_adds, passes):
    assert efforts[name]["flops"] == [2 * multiply_adds * products for products in passes]


def test_an_operator_that_declares_no_arithmetic_has_none(efforts):
    assert efforts["scalar"]["flops"] == [None, None]


def test_bytes_are_those_of_arguments_and_results(efforts):
    matrix = 4 * 256 * 1024
    assert efforts["scalar"]["bytes"] == [2 * matrix + 4, 4 * matrix + 4]
    assert efforts["sparse"]["bytes"] == [4 * 512 * (512 + 32 + 32)]
    assert efforts["large"]["bytes"][0] == matrix + 4 * 512 * (1024 + 1 + 256)
    assert efforts["steps"]["bytes"] == [4 * 512 * (2 * sum(range(16, 129, 16)) + 8 * 513)]


# The adapter is made to take its CPU for the device that cuDNN runs on.
TWINS = """
import json
from benchmarks import activation, convolution, normalization
from benchmarks._frameworks import Unsupported, under_test
from benchmarks._harness import PreparedCase

under_test().libraries = {"cudnn": "cpu"}
def skip(operator, label):
    try:
        PreparedCase(operator, label + " cudnn_off", "cpu")
    except Unsupported as error:
        return str(error)
print(json.dumps([
    skip(activation.Softmax, "64x256"),
    skip(normalization.BatchNormalization, "64x256"),
    skip(normalization.BatchNormalization, "4x64x28x28"),
    skip(convolution.Convolution2D, "2x3x32x32 filters=3x3x5x5"),
]))
"""


def test_turning_cudnn_off_is_skipped_where_pytorch_does_not_use_it():
    reason = "torch does not use cuDNN here, so this would repeat the plain case"
    assert run_in(host_build("torch"), TWINS) == [reason, reason, None, None]
