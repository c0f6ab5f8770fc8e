"""Quantised kernels. The inputs lie on the grid of eighths, so that quantising them loses nothing."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks import Unsupported
from ._harness import Input, Operator, drawn, integers, staged
from ._harness.variant_rules import NO_VARIANTS
from ._references.windows import convolve, max_pool
from ._sizes import IMAGES, WIDE_MODEL, wide

_STEP, _ZERO = 1 / 8, 64


def _on_grid(shape: tuple[int, ...], most: int = 60) -> Input:
    return drawn(shape, lambda rng: rng.integers(-most, most + 1, shape) * _STEP)


def _quantized(torch: Any, x: Any, is_weight: bool = False) -> Any:
    if x.device.type != "cpu":
        raise Unsupported("PyTorch's quantised kernels run only on a CPU")
    # Newer releases warn that these types are deprecated.
    warnings.filterwarnings("ignore", message=".*quant.*")
    return torch.quantize_per_tensor(x, _STEP, *((0, torch.qint8) if is_weight else (_ZERO, torch.quint8)))


def _on_quantized(function: Callable[..., Any]) -> staged:
    def prepare(torch: Any, x: Any) -> Callable[[], Any]:
        quantized = _quantized(torch, x)
        return lambda: function(torch, quantized)

    return staged(prepare)


class _Quantized(Operator):
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": _on_grid(shape)}
    differentiable = False
    variants = NO_VARIANTS.but(shapes=[(1, 16), (255, 1023)], layouts=["transposed", "channels_last"])


class _WithIntegerOutput(_Quantized):
    checked_through = lambda outputs: (outputs.astype(int) - _ZERO) * _STEP


class Quantize(_WithIntegerOutput):
    reference = lambda x: x
    torch = lambda torch, x: torch.quantize_per_tensor(x, _STEP, _ZERO, torch.quint8).int_repr()


class Dequantize(_Quantized):
    reference = lambda x: x
    torch = _on_quantized(lambda torch, quantized: quantized.dequantize())


class FakeQuantize(_Quantized):
    reference = lambda x: np.clip(x, -4, 4)
    torch = lambda torch, x: torch.fake_quantize_per_tensor_affine(x, _STEP, 32, 0, 64)


class QuantizedAdd(_WithIntegerOutput):
    inputs = lambda shape: {"x": _on_grid(shape, 30)}
    reference = lambda x: 2 * x
    torch = _on_quantized(lambda torch, q: torch.ops.quantized.add(q, q, _STEP, _ZERO).int_repr())


class QuantizedMaxPooling(_WithIntegerOutput):
    cases = [wide(IMAGES)]
    reference = lambda x: max_pool(x, 2, 2)
    torch = _on_quantized(lambda torch, quantized: torch.nn.functional.max_pool2d(quantized, 2).int_repr())
    variants = _Quantized.variants.but(shapes=[(1, 3, 29, 29)])


def _few_ones(shape: tuple[int, ...]) -> Input:
    """Weights of -1, 0 and 1 that are so sparse that no sum leaves the output's range."""

    def make(rng: np.random.Generator) -> np.ndarray:
        weights = np.zeros((shape[0], int(np.prod(shape[1:]))))
        weights[:, :7] = rng.choice([-1, 1], (shape[0], 7))
        return rng.permuted(weights, axis=1)

    return drawn(shape, make)


def _layer(kind: str, *geometry: Any) -> staged:
    def prepare(torch: Any, x: Any, W: Any) -> Callable[[], Any]:
        kernels, quantized = torch.ops.quantized, _quantized(torch, x)
        packed = getattr(kernels, f"{kind}_prepack")(_quantized(torch, W, is_weight=True), None, *geometry)
        kernel = getattr(kernels, kind)
        return lambda: kernel(quantized, packed, _STEP, _ZERO).int_repr()

    return staged(prepare)


class QuantizedLinear(_WithIntegerOutput):
    cases = [wide((128, 512))]
    inputs = lambda shape: {"x": _on_grid(shape, 8), "W": _few_ones((512, shape[1]))}
    reference = lambda x, W: x @ W.T
    torch = _layer("linear")
    variants = NO_VARIANTS.but(shapes=[(1, 512), (127, 511)])


class QuantizedConvolution(_WithIntegerOutput):
    cases = [wide((2, 64, 14, 14))]
    inputs = lambda shape: {"x": _on_grid(shape, 8), "W": _few_ones((64, shape[1], 3, 3))}
    reference = lambda x, W: convolve(x, W)
    torch = _layer("conv2d", [1, 1], [0, 0], [1, 1], 1)
    variants = QuantizedMaxPooling.variants


class Int8Matmul(Operator):
    cases = [wide((128, 128), dtype="int8")]
    inputs = lambda shape: {name: integers(shape, -8, 8) for name in "xy"}
    since = {"torch": "2.4"}
    reference = lambda x, y: x.astype(int) @ y.astype(int)
    torch = "_int_mm"
    variants = NO_VARIANTS.but(shapes=[(32, 32)], layouts=["transposed"])
