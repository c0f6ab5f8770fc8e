"""One step of an optimiser over `shape[0]` parameters.

Every call is a first step: it clears the optimiser's state, which is timed too, so that each call does the same work.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Operator, drawn, normal, staged
from ._harness.variant_rules import NO_VARIANTS
from ._sizes import wide

# So large that a wrong step stands out against the parameters themselves.
_RATE = 0.5


def _torch_step(kind: str, **settings: Any) -> staged:
    def prepare(torch: Any, x: list[Any], gradients: list[Any], way: str = "default") -> Callable[[], Any]:
        for parameter, gradient in zip(x, gradients, strict=True):
            parameter.grad = gradient
        optimizer = getattr(torch.optim, kind)(x, lr=_RATE, **settings, **({} if way == "default" else {way: True}))

        def step() -> None:
            optimizer.state.clear()
            optimizer.step()

        return step

    return staged(prepare)


def _chainer_step(kind: str, *arguments: float) -> staged:
    def prepare(F: Any, x: list[Any], gradients: list[Any]) -> Callable[[], Any]:
        import chainer

        link = chainer.Link()
        with link.init_scope():
            for number, (array, gradient) in enumerate(zip(x, gradients, strict=True)):
                setattr(link, f"p{number}", parameter := chainer.Parameter(array))
                parameter.grad = gradient
        optimizer = getattr(chainer.optimizers, kind)(*arguments)

        def step() -> None:
            optimizer.setup(link)
            optimizer.update()

        return step

    return staged(prepare)


def _away_from_zero(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Optimisers differ in where they add their epsilon, which matters only for a tiny gradient."""
    return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)


class _Step(Operator):
    cases = [wide((8, 128, 256)), wide((8, 128, 256), way="foreach", only=["torch"])]
    inputs = lambda shape: {
        "x": normal(shape).pieces(every=shape),
        "gradients": drawn(shape, lambda rng: _away_from_zero(rng, shape)).pieces(every=shape),
    }
    in_place = ["x"]
    since = {"chainer": 2}
    variants = NO_VARIANTS.but(shapes=[(200, 4, 4), (1, 1024, 1024)], dtypes=["bfloat16", "float64"], sums=False)


class SgdStep(_Step):
    reference = lambda x, gradients: list(x - _RATE * gradients)
    torch = _torch_step("SGD")
    chainer = _chainer_step("SGD", _RATE)


class MomentumStep(SgdStep):
    torch = _torch_step("SGD", momentum=0.9)
    chainer = _chainer_step("MomentumSGD", _RATE)


class _Adaptive(_Step):
    # The epsilon is 1e-8, which double precision would notice.
    variants = _Step.variants.but(dtypes=["bfloat16"])


class AdamStep(_Adaptive):
    cases = [*_Step.cases, wide((8, 128, 256), way="fused", only=["torch"])]
    reference = lambda x, gradients: list(x - _RATE * np.sign(gradients))
    torch = _torch_step("Adam")
    chainer = _chainer_step("Adam", _RATE)


class AdamwStep(_Adaptive):
    cases = AdamStep.cases
    reference = lambda x, gradients: list(x * (1 - 0.1 * _RATE) - _RATE * np.sign(gradients))
    torch = _torch_step("AdamW", weight_decay=0.1)


class AdagradStep(_Adaptive):
    reference = AdamStep.reference
    chainer = _chainer_step("AdaGrad", _RATE)


class AdamaxStep(_Adaptive):
    reference = AdamStep.reference
    torch = _torch_step("Adamax")


class RmspropStep(_Adaptive):
    reference = lambda x, gradients: list(x - 2 * _RATE * np.sign(gradients))
    torch = _torch_step("RMSprop", alpha=0.75)
    chainer = _chainer_step("RMSprop", _RATE, 0.75)


class AdadeltaStep(_Step):
    reference = lambda x, gradients: list(x - _RATE * gradients * np.sqrt(0.25 / (0.1 * gradients**2 + 0.25)))
    torch = _torch_step("Adadelta", eps=0.25)


def _clipping(torch: Any, x: list[Any]) -> Callable[[], Any]:
    parameters = [torch.empty_like(gradient) for gradient in x]
    for parameter, gradient in zip(parameters, x, strict=True):
        parameter.grad = gradient

    def clip() -> None:
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)

    return clip


class ClipGradientNorm(_Adaptive):
    cases = _Step.cases[:1]
    aliases = ["clip_grad_norm_"]
    reference = lambda x: list(x / np.linalg.norm(x))
    torch = staged(_clipping)
