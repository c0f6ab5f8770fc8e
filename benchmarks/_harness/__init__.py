"""The public names for declaring operators and metrics. See docs/operators.md."""

from .binding import staged
from .cases import FULL, SMOKE, STANDARD, Case
from .inputs import Input, derived, distinct, drawn, indexes, integers, mask, normal, numbers, uniform
from .metric import Metric
from .operator import Operator
from .prepared import PreparedCase

__all__ = [
    "FULL",
    "SMOKE",
    "STANDARD",
    "Case",
    "Input",
    "Metric",
    "Operator",
    "PreparedCase",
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
