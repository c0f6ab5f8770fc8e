"""The values of a `wide` case's inputs: drawn as declared, then put into the case's type and pattern."""

from collections.abc import Callable

import numpy as np

Pattern = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# Integers stay this small, so that most results don't overflow.
_LARGEST_INTEGER = 30_000


def host_dtype(dtype: str) -> str:
    """NumPy has no bfloat16, so its values are kept in float32."""
    return "float32" if dtype == "bfloat16" else dtype


def rounded_to_bfloat16(values: np.ndarray) -> np.ndarray:
    bits = np.array(values, np.float32, ndmin=1).view(np.uint32)
    return ((bits + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32).reshape(np.shape(values))


def converted(values: np.ndarray, dtype: str) -> np.ndarray:
    """A plain cast would leave a normal variable with only seven integer values, or with no imaginary part."""
    if dtype == "bfloat16":
        return rounded_to_bfloat16(values)
    target = np.dtype(dtype)
    if target.kind == "b" and values.dtype.kind != "b":
        return values > values.mean()
    if target.kind == "c" and values.dtype.kind != "c":
        values = values + 0.5j * values.ravel()[::-1].reshape(values.shape)
    if target.kind in "iu":
        limits = np.iinfo(target)
        if values.dtype.kind == "f" or values.min() < limits.min or values.max() > limits.max:
            shares = (values - values.min()) / (float(values.max()) - float(values.min()) or 1)
            values = 1 + np.rint(shares * (min(limits.max, _LARGEST_INTEGER) - 1))
    return values.astype(target)


def uneven(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A wide row of standard normal values is so nearly normalised that in half precision, doing nothing passes."""
    for axis in range(min(2, values.ndim)):
        along = [-1 if other == axis else 1 for other in range(values.ndim)]
        values = values * np.reshape(1 + rng.random(values.shape[axis], np.float32), along)
    return values + np.float32(1)


def _replacing(share: float, replacement: Callable[[np.ndarray], object]) -> Pattern:
    def pattern(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.where(rng.random(values.shape) < share, np.asarray(replacement(values), values.dtype), values)

    return pattern


def _wide_range(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values * (10 ** rng.uniform(-4, 4, values.shape) if values.dtype.kind == "f" else 100)


PATTERNS: dict[str, Pattern] = {
    "sorted": lambda values, rng: np.sort(values),
    "reversed": lambda values, rng: np.sort(values)[..., ::-1],
    "few_distinct": lambda values, rng: rng.choice(values.ravel()[:16], values.shape),
    "narrow_range": lambda values, rng: values / 1000 if values.dtype.kind == "f" else values % 200 + 1,
    "wide_range": _wide_range,
    "zeros": _replacing(0.9, lambda values: 0),
    "nan": _replacing(0.1, lambda values: np.nan),
    "subnormal": _replacing(0.5, lambda values: values * (np.finfo(values.dtype).tiny / 16)),
}
