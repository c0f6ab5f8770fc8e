"""The backward pass of a plain callable, and the gradients that it should give."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._frameworks import Framework
from .._harness.check.tolerances import Arrays, WrongAnswer, check_gradients
from .._harness.declare.normals import standard_normals
from .._harness.declare.values import rounded_to_bfloat16
from .._unmeasurable import CannotMeasure
from .answers import Answer
from .arrays import arrays_in, framework_of, host_copy, is_floating, type_name, with_replaced


class Backward:
    """One forward pass, with a random gradient for each of its floating results."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        # Chainer's functions also take plain arrays, so only the result tells whose graph it is.
        framework = next(map(framework_of, _floating_arrays(function(*arguments))), None)
        if framework is None or not framework.has_autograd:
            raise CannotMeasure("it has no backward pass, since it returns no floating array of PyTorch or Chainer")
        self.framework: Framework = framework
        leaves = {id(one): framework.as_leaf(framework.storage(one)) for one in differentiated(arguments)}
        if not leaves:
            raise CannotMeasure("it has no backward pass, since no argument is a floating array")
        results = _floating_arrays(function(*with_replaced(tuple(arguments), lambda one: leaves.get(id(one), one))))
        outputs = {number: one for number, one in enumerate(results) if getattr(one, "requires_grad", False)}
        if not outputs:
            raise CannotMeasure("it has no backward pass, since its result is outside the autograd graph")
        self._leaves = list(leaves.values())
        self.gradients = [
            framework.place_like(one, _output_gradient(number, tuple(one.shape)).astype(host_copy(one).dtype))
            for number, one in outputs.items()
        ]
        self.call = self._bound([*outputs.values()])

    def _bound(self, outputs: Sequence[Any]) -> Callable[[], Any]:
        framework = self.framework
        if len(outputs) == 1:
            return framework.backward(outputs[0], self.gradients[0], self._leaves)
        if framework.name == "chainer":
            return partial(framework.module.grad, outputs, self._leaves, list(map(framework.as_leaf, self.gradients)))
        return framework.backward(outputs, self.gradients, self._leaves)

    def answer(self) -> Answer:
        """An input that gets no gradient has zeros."""
        pairs = zip(self.call(), self._leaves, strict=True)
        return Answer.of([np.zeros_like(host_copy(leaf)) if one is None else one for one, leaf in pairs])


def differentiated(arguments: Sequence[Any]) -> list[Any]:
    """The arrays that ask for a gradient, or if none does, all that have a floating type."""
    arrays = list({id(array): array for array in _floating_arrays(arguments)}.values())
    return [array for array in arrays if getattr(array, "requires_grad", False)] or arrays


def require_finite_differences(
    found: Answer, reference: Callable[..., Any], arguments: Sequence[Any], tolerance: float
) -> None:
    """For a reference that has no backward pass."""
    inputs = {f"input {number}": one for number, one in enumerate(differentiated(arguments), 1)}
    if [one.shape for one in found.values] != [tuple(one.shape) for one in inputs.values()]:
        raise WrongAnswer("its gradients don't have the shapes of the inputs")

    def results_for(arrays: Arrays) -> list[np.ndarray]:
        wide = {id(one): _placed_like(one, arrays[name]) for name, one in inputs.items()}
        try:
            returned = reference(*with_replaced(tuple(arguments), lambda one: wide.get(id(one), one)))
        except Exception as error:
            raise CannotMeasure(f"to check gradients, the reference needs autograd or float64: {error}") from error
        results = [one for one in Answer.of(returned).values if is_floating(one)]
        if {type_name(one) for one in results} != {"float64"}:
            raise CannotMeasure("to check gradients, the reference needs autograd, or has to keep float64")
        return results

    arrays = {name: host_copy(one).astype(np.float64) for name, one in inputs.items()}
    given = _joined([_output_gradient(number, one.shape) for number, one in enumerate(results_for(arrays))])
    gradients = dict(zip(inputs, found.values, strict=True))
    check_gradients([(given, gradients)], lambda moved: _joined(results_for(moved)), arrays, tolerance)


def _output_gradient(number: int, shape: tuple[int, ...]) -> np.ndarray:
    """Rounded, so that it has the same values in every type."""
    return rounded_to_bfloat16(standard_normals(f"gradient of output {number}", math.prod(shape))).reshape(shape)


def _floating_arrays(value: Any) -> list[Any]:
    return [array for array, _ in arrays_in(value) if is_floating(array)]


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([one.ravel() for one in arrays])


def _placed_like(array: Any, values: np.ndarray) -> Any:
    framework = framework_of(array)
    assert framework is not None
    placed = framework.from_host(values)
    return framework.as_leaf(placed) if framework.name == "chainer" else placed
