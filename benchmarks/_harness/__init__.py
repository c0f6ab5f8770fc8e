"""The public names for declaring operators and metrics. See docs/operators.md."""

from . import shape_rules, variant_rules
from .binding import staged
from .cases import FULL, SMOKE, STANDARD, WIDE, Case
from .inputs import Input, derived, distinct, drawn, indexes, integers, mask, normal, numbers, uniform
from .metric import Metric
from .operator import Operator
from .prepared import PreparedCase
from .products import Product

__all__ = [
    "FULL",
    "SMOKE",
    "STANDARD",
    "WIDE",
    "Case",
    "Input",
    "Metric",
    "Operator",
    "PreparedCase",
    "Product",
    "derived",
    "distinct",
    "drawn",
    "indexes",
    "integers",
    "mask",
    "normal",
    "numbers",
    "shape_rules",
    "staged",
    "uniform",
    "variant_rules",
]
