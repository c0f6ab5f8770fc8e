"""Sizes that several families share."""

from ._harness import Case

# A batch of hidden vectors, and the feature maps of an image model.
MATRIX = (256, 1024)
IMAGES = (4, 64, 28, 28)

MODEL = Case(MATRIX)
# So small that only the cost of dispatch is left.
TINY = Case((4, 4))
STRIDED = Case(MATRIX, layout="strided")
TRANSPOSED = Case(MATRIX, layout="transposed")
HALF = Case(MATRIX, dtype="float16")
DOUBLE = Case(MATRIX, dtype="float64")
INTEGER = Case(MATRIX, dtype="int32", only=("torch", "numpy", "cupy"))
