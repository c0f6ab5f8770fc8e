"""What a callable has returned, and whether that is close enough to what was expected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from .._harness.check.tolerances import WrongAnswer, check_outputs, tolerance_of
from .._harness.declare.cases import WIDE, Case
from .._unmeasurable import CannotMeasure
from .arrays import arrays_in, framework_of, host_copy, is_floating, leaves_of, type_name


@dataclass(frozen=True)
class Answer:
    # Copies on the host.
    values: list[np.ndarray]
    # As the framework has them, since bfloat16 is float32 on the host.
    floating_types: list[str]

    @classmethod
    def of(cls, returned: Any) -> "Answer":
        outputs = [leaf for leaf in leaves_of(returned) if leaf is not None]
        if not outputs or any(isinstance(one, Iterator) for one in outputs):
            raise WrongAnswer(f"it returns {'an iterator' if outputs else 'nothing'}, so its result can't be checked")
        values = [host_copy(one) for one in outputs if _has_values(one)]
        if not values:
            kind = type(outputs[0]).__name__
            raise CannotMeasure(f"it returns a {kind}, which can't be compared. Return the arrays that it holds")
        return cls(values, [type_name(one) for one in outputs if is_floating(one)])

    def has_same_bits(self, other: "Answer") -> bool:
        return len(self.values) == len(other.values) and all(map(np.array_equal, self.values, other.values))

    def require_numbers(self) -> None:
        """Anything that gives NaN would agree with it."""
        if all(is_floating(one) and one.size and np.isnan(one).all() for one in self.values):
            raise WrongAnswer("its result is NaN everywhere")

    def require_close_to(self, expected: "Answer", tolerance: float) -> None:
        if any(one.dtype.kind not in "biufc" for one in [*self.values, *expected.values]):
            if not self.has_same_bits(expected):
                raise WrongAnswer("its result differs from the reference's, in what is not a number")
            return
        references = [one.astype(np.float32) if one.dtype == np.float16 else one for one in expected.values]
        has_special = any(is_floating(one) and not np.isfinite(one).all() for one in references)
        with np.errstate(all="ignore"):
            check_outputs(self.values, references, tolerance, pattern="special" if has_special else None)


def _has_values(output: Any) -> bool:
    """Any other object, such as a model's cache, is passed over."""
    is_array = any(hasattr(output, name) for name in ("__array__", "toarray")) or framework_of(output) is not None
    return is_array or isinstance(output, Number | str | bytes | list)


def tolerance_for(arguments: Sequence[Any], expected: Answer) -> float:
    """The catalogue's, for the least precise type among the inputs and the expected result.

    An implementation's own type has no say, or it could buy speed with precision.
    """
    arrays = [array for array, _ in arrays_in(arguments)]
    types = [type_name(array) for array in arrays if is_floating(array)] or ["float32"]
    # An axis that the result lacks is probably summed over.
    kept = {size for value in expected.values for size in value.shape}
    terms = max((size for array in arrays for size in array.shape if size not in kept), default=1)
    return max(tolerance_of(Case((), tier=WIDE, dtype=name), terms) for name in [*types, *expected.floating_types])
