"""Random numbers. The check compares the samples' distribution with the true one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Operator, staged, uniform
from ._harness.variant_rules import NO_VARIANTS
from ._references.probability import erf
from ._sizes import wide


def _follows(samples: np.ndarray, points: list[float], cdf: Callable[[np.ndarray], Any]) -> tuple[Any, ...]:
    """Right samples fail this once in 400 million times, by the Dvoretzky-Kiefer-Wolfowitz inequality."""
    shares = np.array([(samples <= point).mean() for point in points])
    return np.abs(shares - cdf(np.array(points))).max() < 3.2 / math.sqrt(samples.size), np.array(samples.shape)


def _drawing(method: str, *arguments: Any) -> staged:
    """A method of NumPy's `Generator`."""

    def prepare(numpy: Any, shape: tuple[int, ...]) -> Callable[[], Any]:
        draw = getattr(numpy.random.default_rng(0), method)
        return lambda: draw(*arguments, size=shape)

    return staged(prepare)


class _Sampling(Operator):
    """`x` only gives the shape, the type and the device."""

    cases = [wide((65536,))]
    differentiable = False
    reference = lambda shape: (True, np.array(shape))
    variants = NO_VARIANTS.but(shapes=[(100,), (1_000_000,)], dtypes=["bfloat16", "float64"]).without("numpy float64")


class RandomUniform(_Sampling):
    checked_through = lambda outputs: _follows(outputs, [-1e-9, 0.25, 0.5, 0.75, 1], lambda x: x)
    torch = "rand_like"
    numpy = _drawing("random")


class RandomNormal(_Sampling):
    checked_through = lambda outputs: _follows(outputs, [-2, -1, 0, 1, 2], lambda x: (1 + erf(x / 2**0.5)) / 2)
    torch = "randn_like"
    numpy = _drawing("standard_normal")


class RandomNormalLegacy(RandomNormal):
    name = "random_normal"
    implementation = "legacy"
    torch = None
    numpy = None
    xp = lambda xp, shape: xp.random.standard_normal(shape)


class RandomIntegers(_Sampling):
    checked_through = lambda outputs: _follows(outputs, [-1, 0, 24, 49, 99], lambda x: (x + 1) / 100)
    torch = lambda torch, x: torch.randint_like(x, 100)
    numpy = _drawing("integers", 0, 100)


class RandomExponential(_Sampling):
    checked_through = lambda outputs: _follows(outputs, [0, 0.5, 1, 2], lambda x: 1 - np.exp(-x))
    torch = lambda torch, x: torch.empty_like(x).exponential_()
    numpy = _drawing("standard_exponential")


class RandomBernoulli(_Sampling):
    checked_through = lambda outputs: _follows(outputs, [-1, 0, 1], lambda x: [0, 0.7, 1])
    torch = lambda torch, x: torch.empty_like(x).bernoulli_(0.3)
    numpy = _drawing("binomial", 1, 0.3)


class _WithParameter(_Sampling):
    """PyTorch takes the distribution's parameter from `x`."""

    inputs = lambda shape: {"x": uniform(shape, 2, 2)}
    variants = _Sampling.variants.but(dtypes=["float64"])


class RandomPoisson(_WithParameter):
    checked_through = lambda outputs: _follows(outputs, [0, 1, 2], lambda x: np.cumsum([1, 2, 2]) / np.e**2)
    torch = "poisson"
    numpy = _drawing("poisson", 2.0)


class RandomGamma(_WithParameter):
    checked_through = lambda outputs: _follows(outputs, [0, 1, 2, 4], lambda x: 1 - (1 + x) * np.exp(-x))
    torch = lambda torch, x: torch.distributions.Gamma(x, 1.0, validate_args=False).sample()
    numpy = _drawing("standard_gamma", 2.0)


class RandomBeta(_WithParameter):
    checked_through = lambda outputs: _follows(outputs, [0, 0.25, 0.5, 0.75, 1], lambda x: x * x * (3 - 2 * x))
    torch = lambda torch, x: torch.distributions.Beta(x, x, validate_args=False).sample()
    numpy = _drawing("beta", 2.0, 2.0)


def _choosing(numpy: Any, x: np.ndarray, shape: tuple[int, ...]) -> Callable[[], Any]:
    choice, shares = numpy.random.default_rng(0).choice, x.astype(float) / x.sum(dtype=float)
    return lambda: choice(len(x), shape, p=shares)


class RandomChoice(_WithParameter):
    inputs = lambda: {"x": uniform((1000,), 0, 1)}
    aliases = ["multinomial", "choice"]
    checked_through = lambda outputs, x: _follows(outputs, [9, 249, 499, 999], lambda at: x.cumsum()[at] / x.sum())
    torch = lambda torch, x, shape: torch.multinomial(x, shape[0], True)
    numpy = staged(_choosing)


def _is_shuffled(order: np.ndarray) -> tuple[Any, ...]:
    """About half of the steps of a random order go up."""
    has_each_once = np.array_equal(np.sort(order), np.arange(len(order)))
    return has_each_once and abs((np.diff(order) > 0).mean() - 0.5) < 2 / math.sqrt(len(order)), np.array(order.shape)


def _permuting(numpy: Any, shape: tuple[int, ...]) -> Callable[[], Any]:
    permutation = numpy.random.default_rng(0).permutation
    return lambda: permutation(shape[0])


class RandomPermutation(_Sampling):
    aliases = ["randperm", "permutation"]
    checked_through = lambda outputs: _is_shuffled(outputs)
    torch = lambda torch, x: torch.randperm(len(x), device=x.device)
    numpy = staged(_permuting)
    variants = _Sampling.variants.but(dtypes=())
