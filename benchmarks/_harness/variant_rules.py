"""What the `wide` tier varies for each kind of operator. docs/reference/operators.md describes the fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import shape_rules
from .shape_rules import ShapeRule

FLOATS = ("bfloat16", "float16", "float64")
INTEGERS = ("uint8", "int16", "int32", "int64")
REALS = (*FLOATS, *INTEGERS)
COMPLEX = ("complex64", "complex128")
NUMBERS = (*REALS, *COMPLEX)
ANY_TYPE = (*NUMBERS, "bool")

_LAYOUTS = ("strided", "transposed", "channels_last")
_ORDERS = ("sorted", "reversed", "few_distinct")
_SPECIAL_VALUES = ("zeros", "nan", "subnormal", "narrow_range", "wide_range")
_CHOICES = {
    "dtypes": ("float32", *ANY_TYPE),
    "layouts": (*_LAYOUTS, "broadcast"),
    "values": (*_ORDERS, *_SPECIAL_VALUES),
    "spellings": ("function", "method", "operator", "in_place", "out"),
    "modes": ("inference", "autocast", "compile"),
}


@dataclass(frozen=True)
class Variants:
    shapes: ShapeRule | Sequence[tuple[int, ...]] = shape_rules.batches
    dtypes: Sequence[str] = FLOATS
    layouts: Sequence[str] = _LAYOUTS
    values: Sequence[str] = ()
    # None stands for the framework's usual ones.
    spellings: Sequence[str] | None = None
    modes: Sequence[str] = ("inference",)
    # Whether an element of the output is a sum over an axis, whose rounding error grows with its length.
    sums: bool = True
    # Whether it picks an algorithm for each new shape, even though its declaration has no first-call series.
    plans: bool = False
    # The axis whose length changes from call to call.
    changing_axis: int = 0
    left_out: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field, choices in _CHOICES.items():
            for value in getattr(self, field) or ():
                if value not in choices:
                    raise ValueError(f"`{field}` of the variants has {value!r}, but may only have {', '.join(choices)}")

    def but(self, **changes: Any) -> "Variants":
        return replace(self, **changes)

    def also(self, *modes: str) -> "Variants":
        return replace(self, modes=(*self.modes, *modes))

    def without(self, *rules: str) -> "Variants":
        """Leave out the variants that have all the words of a rule, such as "float16" or "torch strided backward"."""
        return replace(self, left_out=(*self.left_out, *rules))


NO_VARIANTS = Variants(shapes=(), dtypes=(), layouts=(), spellings=(), modes=())
GENERAL = Variants()
POINTWISE = Variants(
    shape_rules.elements,
    layouts=(*_LAYOUTS, "broadcast"),
    values=_SPECIAL_VALUES,
    spellings=_CHOICES["spellings"],
    sums=False,
)
ROW_WISE = Variants(shape_rules.rows)
REDUCTION = Variants(shape_rules.axes, layouts=(*_LAYOUTS, "broadcast"), spellings=("function", "method", "out"))
COPYING = Variants(dtypes=("bfloat16", "float16", "float64", "uint8", "int64", "complex64", "bool"), sums=False)
SORTING = Variants(dtypes=REALS, values=_ORDERS, sums=False)
IMAGE = Variants(shape_rules.channels)
POOLING = Variants(shape_rules.windows)
CONVOLUTION = Variants(shape_rules.filter_banks, plans=True)
PRODUCT = Variants(dtypes=(*FLOATS, "complex64"))
FACTORISATION = Variants(shape_rules.squares, dtypes=("float64",))
TRANSFORM = Variants(shape_rules.transforms, dtypes=("float64",), changing_axis=-1)
