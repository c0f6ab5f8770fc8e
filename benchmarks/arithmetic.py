"""Pointwise functions of several arrays."""

import numpy as np

from ._harness import Case, Operator, integers, mask, normal, numbers, uniform
from ._harness.variant_rules import ANY_TYPE, COMPLEX, FLOATS, INTEGERS, NUMBERS, POINTWISE, REALS
from ._sizes import HALF, INTEGER, MATRIX, MODEL, STRIDED, TINY, TRANSPOSED

# In a 16-bit type, the operands often tie, and then there is no derivative.
_EXTREMUM = POINTWISE.but(dtypes=REALS).without("bfloat16 backward", "float16 backward", "torch in_place")


class _Binary(Operator):
    cases = [MODEL]
    inputs = lambda shape, dtype, other=None: {"x": numbers(shape, dtype), "y": numbers(other or shape, dtype)}
    variants = POINTWISE
    large_case = True


class _OfPositives(_Binary):
    inputs = lambda shape: {"x": uniform(shape, 0.5, 4), "y": uniform(shape, 0.5, 2)}


class _Division(_Binary):
    """Inputs whose quotients stay away from whole numbers, where the remainder is discontinuous."""

    inputs = lambda shape: {"x": uniform(shape, 6.1, 6.9), "y": uniform(shape, 1.8, 2)}
    variants = POINTWISE.but(dtypes=REALS, values=["nan", "wide_range"])


class _OfIntegers(_Binary):
    cases = [INTEGER]
    variants = POINTWISE.but(dtypes=INTEGERS, values=())


class _Comparison(_Binary):
    inputs = lambda shape: {"x": integers(shape, 0, 3), "y": integers(shape, 0, 3)}
    differentiable = False
    variants = POINTWISE.but(dtypes=[*REALS, "bool"], values=["nan"], spellings=["operator", "out"])


class Add(_Binary):
    cases = [
        MODEL,
        TINY,
        STRIDED,
        TRANSPOSED,
        HALF,
        INTEGER,
        Case(MATRIX, other=MATRIX[1:], only=("torch", "numpy", "cupy")),
    ]
    reference = torch = xp = "add"
    chainer = lambda F, x, y: x + y
    variants = POINTWISE.but(dtypes=ANY_TYPE).also("compile")


class Subtract(_Binary):
    reference = torch = xp = "subtract"
    chainer = lambda F, x, y: x - y
    variants = POINTWISE.but(dtypes=NUMBERS)


class Multiply(_Binary):
    cases = [MODEL, TINY, INTEGER]
    reference = torch = xp = "multiply"
    chainer = lambda F, x, y: x * y
    variants = POINTWISE.but(dtypes=ANY_TYPE)


class Divide(_OfPositives):
    reference = torch = xp = "divide"
    chainer = lambda F, x, y: x / y
    variants = POINTWISE.but(dtypes=[*FLOATS, *COMPLEX])


class Power(_OfPositives):
    reference = xp = "power"
    torch = "pow"
    chainer = lambda F, x, y: x**y


class PowerOfScalar(_Binary):
    """A scalar exponent. Frameworks have special kernels for some, such as 2, 0.5 and -1."""

    name = "power"
    implementation = "scalar"
    cases = [Case(MATRIX, exponent=exponent) for exponent in (2, 0.5, -1, 2.5)]
    inputs = lambda shape: {"x": uniform(shape, 0.5, 4)}
    reference = lambda x, exponent: np.exp(exponent * np.log(x))
    torch = chainer = xp = lambda api, x, exponent: x**exponent
    variants = POINTWISE.but(dtypes=[*FLOATS, "int32", "int64"], values=())


class Maximum(_Binary):
    reference = torch = chainer = xp = "maximum"
    variants = _EXTREMUM


class Minimum(_Binary):
    reference = torch = chainer = xp = "minimum"
    variants = _EXTREMUM


class Arctan2(_OfPositives):
    reference = chainer = xp = "arctan2"
    torch = "atan2"


class Hypot(_Binary):
    reference = torch = xp = "hypot"


class Logaddexp(_Binary):
    reference = torch = xp = "logaddexp"
    variants = POINTWISE.without("torch in_place")


class Copysign(_Binary):
    reference = torch = xp = "copysign"


class Fmod(_Division):
    reference = torch = chainer = xp = "fmod"


class Remainder(_Division):
    reference = torch = xp = "remainder"


class FloorDivide(_OfIntegers):
    reference = torch = xp = "floor_divide"


class Gcd(_OfIntegers):
    cases = [Case((32, 1024), dtype="int32")]
    reference = torch = xp = "gcd"


class BitwiseAnd(_OfIntegers):
    reference = torch = xp = "bitwise_and"


class BitwiseOr(_OfIntegers):
    reference = torch = xp = "bitwise_or"


class BitwiseXor(_OfIntegers):
    reference = torch = xp = "bitwise_xor"


class LeftShift(_OfIntegers):
    inputs = lambda shape: {"x": integers(shape, 0, 1000), "y": integers(shape, 0, 16)}
    reference = lambda x, y: x * 2**y
    torch = "bitwise_left_shift"
    xp = "left_shift"


class Greater(_Comparison):
    reference = torch = xp = "greater"


class Equal(_Comparison):
    reference = xp = "equal"
    torch = "eq"


class LogicalAnd(_Comparison):
    reference = torch = xp = "logical_and"


class LogicalOr(_Comparison):
    reference = torch = xp = "logical_or"


class SquaredDifference(_Binary):
    reference = lambda x, y: (x - y) ** 2
    chainer = "squared_difference"
    variants = POINTWISE.but(values=())


class Where(Operator):
    cases = [Case(MATRIX, share=share) for share in (0.5, 0.99)]
    inputs = lambda shape, share: {"chosen": mask(shape, share), "x": normal(shape), "y": normal(shape)}
    reference = lambda chosen, x, y: chosen * x + ~chosen * y
    torch = chainer = xp = "where"
    variants = POINTWISE.but(dtypes=[*REALS, "complex64"], values=(), spellings=())
    large_case = True


class LinearInterpolate(_Binary):
    inputs = lambda shape: {"p": uniform(shape, 0, 1), "x": normal(shape), "y": normal(shape)}
    reference = lambda p, x, y: p * x + (1 - p) * y
    torch = lambda torch, p, x, y: torch.lerp(y, x, p)
    chainer = "linear_interpolate"
    variants = POINTWISE.but(values=(), spellings=())
