"""Pointwise functions of one array."""

import math

import numpy as np

from ._harness import Case, Operator, drawn, numbers, uniform
from ._harness.variant_rules import COMPLEX, FLOATS, NUMBERS, POINTWISE, REALS
from ._references.probability import erf
from ._sizes import DOUBLE, HALF, INTEGER, MODEL, STRIDED, TINY


class _OfAnyNumber(Operator):
    cases = [MODEL]
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype)}
    variants = POINTWISE
    large_case = True


class _OfPositive(_OfAnyNumber):
    inputs = lambda shape: {"x": uniform(shape, 0.1, 4)}


class _OfFraction(_OfAnyNumber):
    inputs = lambda shape: {"x": uniform(shape, -0.9, 0.9)}


class _Rounding(_OfAnyNumber):
    inputs = lambda shape: {"x": uniform(shape, -100, 100)}
    differentiable = False


class _Classifying(_OfAnyNumber):
    """A test for NaN or infinity, on inputs that include both."""

    inputs = lambda shape: {"x": drawn(shape, lambda rng: rng.choice([0.0, 1.5, np.inf, np.nan], shape))}
    differentiable = False
    variants = POINTWISE.but(values=(), spellings=())


class Absolute(_OfAnyNumber):
    cases = [MODEL, INTEGER]
    reference = torch = chainer = xp = "absolute"
    variants = POINTWISE.but(dtypes=NUMBERS)


class Negative(_OfAnyNumber):
    reference = torch = xp = "negative"
    chainer = lambda F, x: -x
    variants = POINTWISE.but(dtypes=NUMBERS)


class Sign(_Rounding):
    reference = torch = chainer = xp = "sign"
    variants = POINTWISE.but(dtypes=REALS).without("torch nan")


class Floor(_Rounding):
    reference = torch = chainer = xp = "floor"


class Ceil(_Rounding):
    reference = torch = chainer = xp = "ceil"


class Trunc(_Rounding):
    reference = torch = xp = "trunc"
    chainer = "fix"


class Round(_Rounding):
    reference = xp = "rint"
    torch = "round"


class Exp(_OfAnyNumber):
    cases = [MODEL, TINY, STRIDED, HALF, DOUBLE]
    reference = torch = chainer = xp = "exp"
    variants = POINTWISE.but(dtypes=[*FLOATS, *COMPLEX])


class Expm1(_OfAnyNumber):
    reference = torch = chainer = xp = "expm1"


class Exp2(_OfAnyNumber):
    reference = torch = xp = "exp2"


class Log(_OfPositive):
    cases = [MODEL, DOUBLE]
    reference = torch = chainer = xp = "log"
    variants = POINTWISE.but(dtypes=[*FLOATS, *COMPLEX])


class Log1p(_OfPositive):
    reference = torch = chainer = xp = "log1p"


class Log2(_OfPositive):
    reference = torch = chainer = xp = "log2"


class Log10(_OfPositive):
    reference = torch = chainer = xp = "log10"


class Sqrt(_OfPositive):
    reference = torch = chainer = xp = "sqrt"
    variants = POINTWISE.but(dtypes=[*FLOATS, *COMPLEX])


class Rsqrt(_OfPositive):
    cases = [Case((1000, 1000))]
    reference = lambda x: x**-0.5
    torch = chainer = "rsqrt"


class Cbrt(_OfPositive):
    reference = lambda x: x ** (1 / 3)
    xp = "cbrt"
    variants = POINTWISE


class Square(_OfAnyNumber):
    reference = torch = chainer = xp = "square"
    variants = POINTWISE.but(dtypes=NUMBERS)


class Reciprocal(_OfPositive):
    reference = torch = xp = "reciprocal"
    chainer = lambda F, x: 1 / x


class Sin(_OfAnyNumber):
    cases = [MODEL, DOUBLE]
    reference = torch = chainer = xp = "sin"
    variants = POINTWISE.but(dtypes=[*FLOATS, *COMPLEX])


class Cos(_OfAnyNumber):
    reference = torch = chainer = xp = "cos"


class Tan(_OfFraction):
    reference = torch = chainer = xp = "tan"


class Arcsin(_OfFraction):
    reference = torch = chainer = xp = "arcsin"


class Arccos(_OfFraction):
    reference = torch = chainer = xp = "arccos"


class Arctan(_OfAnyNumber):
    reference = torch = chainer = xp = "arctan"


class Sinh(_OfAnyNumber):
    reference = torch = chainer = xp = "sinh"


class Cosh(_OfAnyNumber):
    reference = torch = chainer = xp = "cosh"


class Arcsinh(_OfAnyNumber):
    reference = torch = xp = "arcsinh"


class Arccosh(_OfAnyNumber):
    inputs = lambda shape: {"x": uniform(shape, 1.1, 5)}
    reference = torch = xp = "arccosh"


class Arctanh(_OfFraction):
    reference = torch = chainer = xp = "arctanh"


class Sinc(_OfPositive):
    reference = torch = xp = "sinc"
    variants = POINTWISE.but(values=["zeros"], spellings=())


class DegreesToRadians(_OfAnyNumber):
    reference = torch = xp = "deg2rad"


class _Special(_OfAnyNumber):
    """Special functions. The case is small because, without SciPy, Chainer loops over the elements in Python."""

    cases = [Case((32, 1024))]
    variants = POINTWISE.but(values=["zeros", "nan", "wide_range"])


class Erf(_Special):
    reference = lambda x: erf(x)
    torch = chainer = "erf"


class Erfc(_Special):
    reference = lambda x: 1 - erf(x)
    torch = chainer = "erfc"


class Ndtr(_Special):
    reference = lambda x: (1 + erf(x / 2**0.5)) / 2
    torch = "special.ndtr"
    chainer = "ndtr"


class Lgamma(_Special):
    inputs = lambda shape: {"x": uniform(shape, 0.1, 8)}
    reference = lambda x: np.vectorize(math.lgamma)(x)
    torch = "lgamma"
    variants = POINTWISE.but(values=["wide_range"])


class Clip(_OfAnyNumber):
    reference = lambda x: np.where(abs(x) > 0.5, np.sign(x) / 2, x)
    torch = chainer = xp = lambda api, x: api.clip(x, -0.5, 0.5)
    variants = POINTWISE.but(values=["nan"], spellings=["method", "out"]).without("bfloat16 backward")


class Isnan(_Classifying):
    reference = lambda x: x != x
    torch = xp = "isnan"


class Isfinite(_Classifying):
    reference = lambda x: x < 2
    torch = xp = "isfinite"
