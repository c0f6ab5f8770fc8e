from .base import Framework


class NumPy(Framework):
    name = "numpy"
    devices = ("cpu",)
