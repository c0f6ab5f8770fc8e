"""The public names for declaring operators and metrics. See docs/reference/operators.md."""

from . import shape_rules, variant_rules
from .asv.metric import Metric
from .asv.operator import Operator
from .asv.prepared import PreparedCase
from .binding import staged
from .declare.cases import FULL, SMOKE, STANDARD, WIDE, Case
from .declare.inputs import Input, derived, distinct, drawn, indexes, integers, mask, normal, numbers, uniform
from .declare.products import Product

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
