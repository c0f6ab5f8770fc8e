"""What a declaration's `flops` returns."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Product:
    """A matrix product or a convolution. `left` and `right` name the inputs that each operand depends on."""

    multiply_adds: int
    left: str = "x"
    right: str = "W"

    def gradients(self, differentiated: Collection[str]) -> int:
        """How many operands get a gradient. Each takes one more product of the same size."""
        return sum(any(name in differentiated for name in operand.split()) for operand in (self.left, self.right))
