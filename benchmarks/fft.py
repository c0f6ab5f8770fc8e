"""Fourier transforms, checked by multiplying with the DFT matrix.

A complex result is returned as its real and imaginary parts, which is the only form that Chainer has.
"""

from functools import cache
from typing import Any

import numpy as np

from ._harness import Case, Operator, derived, normal
from ._harness.variant_rules import TRANSFORM


@cache
def _matrix(size: int) -> np.ndarray:
    """The DFT matrix."""
    steps = np.arange(size)
    return np.exp(-2j * np.pi * (np.outer(steps, steps) % size) / size)


def _parts(z: Any) -> tuple[Any, Any]:
    return z.real, z.imag


class _Transform(Operator):
    # One length is a power of two and one is prime, because they use different algorithms.
    cases = [Case((128, 512)), Case((128, 509))]
    plans = True
    # NumPy 1 transforms in float64.
    output_dtypes = {"numpy": ["float32", "float64"]}
    variants = TRANSFORM
    large_case = True


class _OfComplex(_Transform):
    """A transform of complex input, given both as the parts `x` and `y` and as the complex array `z`."""

    inputs = lambda shape: {
        "x": normal(shape),
        "y": normal(shape),
        "z": derived(shape, lambda x, y: x + 1j * y, "complex64"),
    }


class Fft(_OfComplex):
    reference = lambda x, y: _parts((x + 1j * y) @ _matrix(x.shape[1]))
    torch = lambda torch, x, y: _parts(torch.fft.fft(torch.complex(x, y)))
    chainer = lambda F, x, y: F.fft((x, y))
    xp = lambda xp, z: _parts(xp.fft.fft(z))


class Ifft(_OfComplex):
    cases = [Case((128, 512))]
    reference = lambda x, y: _parts((x + 1j * y) @ _matrix(x.shape[1]).conj() / x.shape[1])
    torch = lambda torch, x, y: _parts(torch.fft.ifft(torch.complex(x, y)))
    chainer = lambda F, x, y: F.ifft((x, y))
    xp = lambda xp, z: _parts(xp.fft.ifft(z))


class Fft2(_OfComplex):
    cases = [Case((16, 64, 64))]
    reference = lambda x, y: _parts(_matrix(x.shape[1]) @ (x + 1j * y) @ _matrix(x.shape[2]))
    torch = lambda torch, x, y: _parts(torch.fft.fft2(torch.complex(x, y)))
    xp = lambda xp, z: _parts(xp.fft.fft2(z))
    variants = TRANSFORM.but(shapes=[(1, 8, 8), (1, 256, 256), (4, 61, 67)])


class Rfft(_Transform):
    reference = lambda x: _parts(x @ _matrix(x.shape[1])[:, : x.shape[1] // 2 + 1])
    torch = xp = lambda api, x: _parts(api.fft.rfft(x))


class Irfft(_Transform):
    """The input spectrum is real, so the inverse is a sum of cosines."""

    cases = [Case((128, 257))]
    reference = lambda x: np.hstack([x, x[:, -2:0:-1]]) @ _matrix(2 * x.shape[1] - 2).real / (2 * x.shape[1] - 2)
    torch = xp = "fft.irfft"
