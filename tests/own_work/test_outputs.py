import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.own_work.outputs import Output, check_results


def differences(base, head):
    base, head = ({"result": Output(one.dtype.name, one)} for one in map(np.asarray, (base, head)))
    return check_results(base, head)[0].differences


@given(st.integers(0, 999), st.sampled_from(["float16", "float32", "float64", "complex64"]), st.integers(-1, 3))
def test_rounding_passes_and_one_wrong_value_does_not(seed, dtype, exponent):
    rng = np.random.default_rng(seed)
    values = (rng.standard_normal(50) * 10.0**exponent).astype(dtype)
    rounded = (values * (1 + 8 * np.finfo(dtype).eps * rng.uniform(-1, 1, 50))).astype(dtype)
    assert not differences(values, rounded)
    rounded[rng.integers(50)] += np.abs(values).max() / 5
    assert differences(values, rounded)


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        ([1.0, np.nan], [1.0, 2.0], "NaN"),
        ([np.inf], [-np.inf], "infinity"),
        ([1, 2], [1, 3], "1 of 2 values"),
        ([1.0], [[1.0]], "shape"),
        (np.float32(1), np.float64(1), "float64 on the head"),
    ],
)
def test_each_kind_of_difference_is_named(base, head, words):
    assert words in differences(base, head)[0]
    assert not differences(base, base)
