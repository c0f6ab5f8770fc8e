"""Pointwise functions that models use less often."""

import math

import numpy as np

from ._harness import Operator, drawn, integers, normal, numbers, uniform
from ._harness.variant_rules import COMPLEX, FLOATS, INTEGERS, POINTWISE, REALS
from ._references.probability import erf
from ._sizes import MATRIX, WIDE_MODEL, wide

_PLAIN = POINTWISE.but(values=(), spellings=None)
# The references of these loop in Python.
_SMALL = wide((32, 1024))


class _OfOne(Operator):
    cases = [WIDE_MODEL]
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype)}
    variants = _PLAIN
    large_case = True


class _OfTwo(_OfOne):
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype), "y": numbers(shape, dtype)}


class _Stepwise(_OfTwo):
    differentiable = False


class _Comparison(_Stepwise):
    inputs = lambda shape: {"x": integers(shape, 0, 3), "y": integers(shape, 0, 3)}
    variants = _PLAIN.but(dtypes=[*REALS, "bool"])


class _OfIntegers(_OfTwo):
    cases = [wide(MATRIX, dtype="int32")]
    variants = _PLAIN.but(dtypes=INTEGERS)


class _OfComplex(_OfOne):
    cases = [wide(MATRIX, dtype="complex64")]
    variants = _PLAIN.but(dtypes=COMPLEX)


class _Test(_OfOne):
    inputs = lambda shape: {"x": drawn(shape, lambda rng: rng.choice([0.0, -1.5, np.inf, np.nan], shape))}
    differentiable = False


class Fmax(_Stepwise):
    reference = torch = xp = "fmax"
    variants = _PLAIN.but(values=["nan"])


class Fmin(Fmax):
    reference = torch = xp = "fmin"


class Heaviside(_Stepwise):
    reference = torch = xp = "heaviside"


class Nextafter(_Stepwise):
    checked_through = lambda outputs, x: (outputs, np.sign(outputs - x))
    reference = lambda x, y: (x, np.sign(y - x))
    torch = xp = "nextafter"


class Ldexp(_Stepwise):
    inputs = lambda shape: {"x": normal(shape), "powers": drawn(shape, lambda rng: rng.integers(-4, 4, shape), "int32")}
    reference = lambda x, powers: x * 2.0**powers
    torch = xp = "ldexp"


class Frexp(_OfOne):
    differentiable = False
    reference = torch = xp = "frexp"


class Modf(_OfOne):
    reference = xp = "modf"


class Frac(_OfOne):
    differentiable = False
    reference = lambda x: x - np.trunc(x)
    torch = "frac"


class RoundToDecimals(_OfOne):
    """No input is near a half, where rounding errors would decide the direction."""

    inputs = lambda shape: {"x": drawn(shape, lambda rng: rng.integers(-999, 999, shape) / 100 + 0.002)}
    differentiable = False
    aliases = ["around"]
    reference = lambda x: np.rint(100 * x) / 100
    torch = xp = lambda api, x: api.round(x, decimals=2)
    variants = _PLAIN.but(dtypes=["float64"])


class Divmod(_OfIntegers):
    reference = xp = "divmod"


class Lcm(_OfIntegers):
    cases = [wide((32, 1024), dtype="int32")]
    reference = torch = xp = "lcm"
    variants = _PLAIN.but(dtypes=["int64"])


class RightShift(_OfIntegers):
    inputs = lambda shape: {"x": integers(shape, 0, 1000), "y": integers(shape, 0, 7)}
    reference = lambda x, y: x // 2**y
    torch = "bitwise_right_shift"
    xp = "right_shift"
    variants = _OfIntegers.variants.but(spellings=["operator", "in_place"])


class BitwiseNot(_OfIntegers):
    inputs = _OfOne.inputs
    reference = xp = "invert"
    torch = "bitwise_not"


class BitwiseCount(_OfIntegers):
    inputs = _OfOne.inputs
    reference = lambda x: sum(x.astype(np.int64) >> bit & 1 for bit in range(15))
    numpy = "bitwise_count"


class Less(_Comparison):
    reference = torch = xp = "less"


class NotEqual(_Comparison):
    reference = torch = xp = "not_equal"


class LogicalXor(_Comparison):
    reference = torch = xp = "logical_xor"


class LogicalNot(_Comparison):
    inputs = lambda shape: {"x": integers(shape, 0, 2)}
    reference = torch = xp = "logical_not"


class Isclose(_Comparison):
    reference = lambda x, y: x == y
    torch = xp = "isclose"
    variants = _PLAIN


class Signbit(_OfOne):
    differentiable = False
    reference = lambda x: x < 0
    torch = xp = "signbit"


class Isinf(_Test):
    reference = lambda x: x > 2
    torch = xp = "isinf"


class NanToNum(_Test):
    reference = lambda x: np.where(x == x, np.minimum(x, 9), 0)
    torch = xp = lambda api, x: api.nan_to_num(x, posinf=9)


class Logaddexp2(_OfTwo):
    reference = torch = xp = "logaddexp2"


class RadiansToDegrees(_OfOne):
    reference = torch = xp = "rad2deg"


class Conjugate(_OfComplex):
    reference = xp = "conjugate"
    torch = "conj_physical"


class Angle(_OfComplex):
    reference = lambda x: np.arctan2(x.imag, x.real)
    torch = xp = "angle"


class Polyval(_OfOne):
    inputs = lambda shape: {"coefficients": normal((6,)), "x": uniform(shape, -1, 1)}
    reference = lambda coefficients, x: sum(one * x**power for power, one in enumerate(coefficients[::-1]))
    xp = "polyval"


class Addcmul(_OfOne):
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape), "z": uniform(shape, 0.5, 2)}
    reference = lambda x, y, z: x + y * z
    torch = "addcmul"
    variants = _PLAIN.but(spellings=["in_place"])


class Addcdiv(Addcmul):
    reference = lambda x, y, z: x + y / z
    torch = "addcdiv"


class _OfProbability(_OfOne):
    inputs = lambda shape: {"x": uniform(shape, 0.05, 0.95)}


class Xlogy(_OfOne):
    inputs = lambda shape: {"x": normal(shape), "y": uniform(shape, 0.1, 4)}
    reference = lambda x, y: x * np.log(y)
    torch = "xlogy"


class Logit(_OfProbability):
    reference = lambda x: np.log(x / (1 - x))
    torch = "logit"


class Entropy(_OfProbability):
    reference = lambda x: -x * np.log(x)
    torch = "special.entr"


class Erfinv(_OfProbability):
    cases = [_SMALL]
    differentiable = False
    checked_through = lambda outputs: erf(outputs.astype(float))
    reference = lambda x: x
    torch = "erfinv"


class Ndtri(Erfinv):
    checked_through = lambda outputs: (1 + erf(outputs.astype(float) / 2**0.5)) / 2
    torch = "special.ndtri"
    variants = _PLAIN.but(dtypes=["float64"])


def _digamma(x: np.ndarray) -> np.ndarray:
    """The asymptotic series, after twenty steps of the recurrence."""
    far = x + 20
    series = np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4) - 1 / (252 * far**6)
    return series - (1 / (x[..., None] + np.arange(20))).sum(-1)


class Digamma(_OfOne):
    cases = [_SMALL]
    inputs = lambda shape: {"x": uniform(shape, 0.1, 8)}
    reference = _digamma
    torch = "digamma"


class BesselI0(Digamma):
    reference = lambda x: np.sum([(x / 2) ** (2 * k) / float(math.factorial(k)) ** 2 for k in range(24)], axis=0)
    torch = xp = "i0"
    variants = _PLAIN.but(dtypes=["bfloat16", "float64"])


class _Activation(_OfOne):
    # In a 16-bit type, many inputs fall exactly on a kink.
    variants = _PLAIN.but(dtypes=FLOATS).without("bfloat16 backward")


class Hardtanh(_Activation):
    reference = lambda x: np.clip(x, -1, 1)
    torch = "nn.functional.hardtanh"


class Celu(_Activation):
    reference = lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))
    torch = lambda torch, x: torch.nn.functional.celu(x, 2.0)


class Hardshrink(_Activation):
    reference = lambda x: x * (abs(x) > 0.5)
    torch = "nn.functional.hardshrink"
    variants = _Activation.variants.without("float16 backward")


class Softshrink(_Activation):
    reference = lambda x: x - np.clip(x, -0.5, 0.5)
    torch = "nn.functional.softshrink"


class Tanhshrink(_Activation):
    reference = lambda x: x - np.tanh(x)
    torch = "nn.functional.tanhshrink"


class Threshold(Hardshrink):
    reference = lambda x: np.where(x > 0.25, x, -1)
    torch = lambda torch, x: torch.nn.functional.threshold(x, 0.25, -1)
