"""A few numbers that stand for a result, so that a later result can be compared with it without the reference."""

from dataclasses import dataclass

import numpy as np

# A prime, so that the sums don't line up with an axis. A softmax's rows, for one, always sum to 1.
_SUMS = 251


@dataclass(frozen=True)
class Summary:
    """An array's form, and the sums of every 251st element."""

    shape: list[int]
    dtype: str
    sums: list[float]

    @classmethod
    def of(cls, array: np.ndarray) -> "Summary":
        flat = array.ravel()
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        whole = flat.size - flat.size % _SUMS
        with np.errstate(all="ignore"):
            sums = flat[:whole].reshape(-1, _SUMS).sum(axis=0, dtype=np.float64)
            sums[: flat.size - whole] += flat[whole:]
        return cls(list(array.shape), array.dtype.name, sums[: flat.size].tolist())

    def has_form_of(self, other: "Summary") -> bool:
        return (self.shape, self.dtype) == (other.shape, other.dtype)

    def agrees_with(self, other: "Summary", tolerance: float) -> bool:
        if not self.has_form_of(other):
            return False
        if self.sums == other.sums:
            return True
        if not self.dtype.startswith(("float", "complex")):
            return False
        ours, theirs = np.array(self.sums), np.array(other.sums)
        # Strict, because a disagreement only sends the result to the reference.
        with np.errstate(all="ignore"):
            return bool(np.abs(ours - theirs).max() <= 0.1 * tolerance * np.abs(theirs).mean() < np.inf)
