"""The backward pass of a plain callable, and the gradients that it should give."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._frameworks import Framework
from .._harness.check.tolerances import Arrays, WrongAnswer, check_gradients
from .._harness.declare.normals import standard_normals
from .._harness.declare.values import rounded_to_bfloat16
from .._unmeasurable import CannotMeasure
from .answers import Answer
from .arrays import arrays_in, framework_of, host_copy, is_floating, leaves_of, type_name, with_replaced


class Backward:
    """One forward pass, with a random gradient for its first output."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        # Chainer's functions also take plain arrays, so only the result tells whose graph it is.
        framework = framework_of(_first(function(*arguments)))
        if framework is None or not framework.has_autograd:
            raise CannotMeasure("it has no backward pass, since it returns no array of PyTorch or Chainer")
        self.framework: Framework = framework
        leaves = {id(one): framework.as_leaf(framework.storage(one)) for one in differentiated(arguments)}
        output = _first(function(*with_replaced(tuple(arguments), lambda one: leaves.get(id(one), one))))
        if not getattr(output, "requires_grad", True):
            raise CannotMeasure("it has no backward pass, since its result is outside the autograd graph")
        self._leaves = list(leaves.values())
        gradient = output_gradient(tuple(output.shape)).astype(framework.to_host(output).dtype)
        self.gradient = framework.place_like(output, gradient)
        self.call = framework.backward(output, self.gradient, self._leaves)

    def answer(self) -> Answer:
        """An input that gets no gradient has zeros."""
        pairs = zip(self.call(), self._leaves, strict=True)
        gradients = [np.zeros_like(host_copy(leaf)) if one is None else one for one, leaf in pairs]
        return Answer.of(gradients)


def differentiated(arguments: Sequence[Any]) -> list[Any]:
    """The arrays that ask for a gradient, or if none does, all that have a floating type."""
    arrays = list({id(array): array for array, _ in arrays_in(arguments) if is_floating(array)}.values())
    return [array for array in arrays if getattr(array, "requires_grad", False)] or arrays


def output_gradient(shape: tuple[int, ...]) -> np.ndarray:
    """Rounded, so that it has the same values in every type."""
    return rounded_to_bfloat16(standard_normals("output gradient", math.prod(shape))).reshape(shape)


def require_finite_differences(
    found: Answer, reference: Callable[..., Any], arguments: Sequence[Any], tolerance: float
) -> None:
    """For a reference that has no backward pass."""
    inputs = {f"input {number}": one for number, one in enumerate(differentiated(arguments), 1)}
    if len(found.values) != len(inputs):
        raise WrongAnswer(f"it has {len(found.values)} gradients, for {len(inputs)} inputs")

    def evaluate(arrays: Arrays) -> np.ndarray:
        wide = {id(one): _placed_like(one, arrays[name]) for name, one in inputs.items()}
        try:
            output = _first(reference(*with_replaced(tuple(arguments), lambda one: wide.get(id(one), one))))
        except Exception as error:
            raise CannotMeasure(f"to check gradients, the reference needs autograd or float64: {error}") from error
        if type_name(output) != "float64":
            raise CannotMeasure("to check gradients, the reference needs autograd, or has to keep float64")
        return host_copy(output)

    arrays = {name: host_copy(one).astype(np.float64) for name, one in inputs.items()}
    gradients = dict(zip(inputs, found.values, strict=True))
    check_gradients([(output_gradient(evaluate(arrays).shape), gradients)], evaluate, arrays, tolerance)


def _placed_like(array: Any, values: np.ndarray) -> Any:
    framework = framework_of(array)
    assert framework is not None
    placed = framework.from_host(values)
    return framework.as_leaf(placed) if framework.name == "chainer" else placed


def _first(returned: Any) -> Any:
    return next(leaves_of(returned), None)
