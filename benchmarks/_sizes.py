"""Shapes and cases that several families of operators share."""

from functools import partial

from ._harness import WIDE, Case

# A batch of hidden vectors, and the feature maps of an image model.
MATRIX = (256, 1024)
IMAGES = (4, 64, 28, 28)

# The usual case: a size that a real model would use.
MODEL = Case(MATRIX)
# Small enough that the time is all dispatch overhead.
TINY = Case((4, 4))
STRIDED = Case(MATRIX, layout="strided")
TRANSPOSED = Case(MATRIX, layout="transposed")
HALF = Case(MATRIX, dtype="float16")
DOUBLE = Case(MATRIX, dtype="float64")
INTEGER = Case(MATRIX, dtype="int32", only=("torch", "numpy", "cupy"))

# A case of the wide tier, which leaves the time of the standard tier as it is.
wide = partial(Case, tier=WIDE)
WIDE_MODEL = wide(MATRIX)
