"""What a declaration imports. docs/operators.md is the guide."""

from .binding import staged
from .cases import FULL, SMOKE, STANDARD, Case
from .inputs import Input, derived, distinct, drawn, indexes, integers, mask, normal, numbers, uniform
from .operator import Operator

__all__ = [
    "FULL",
    "SMOKE",
    "STANDARD",
    "Case",
    "Input",
    "Operator",
    "derived",
    "distinct",
    "drawn",
    "indexes",
    "integers",
    "mask",
    "normal",
    "numbers",
    "staged",
    "uniform",
]
