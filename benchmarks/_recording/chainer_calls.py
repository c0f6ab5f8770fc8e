"""Chainer's functions, as its function hooks see them. A backward pass is replayed as one call of its function."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from .._frameworks import Unsupported
from .calls import Array, Call, CannotReplay, described, map_leaves
from .dispatcher import Dispatcher, Replay, Tally
from .ndarrays import ArrayMaker, describe_ndarray


class ChainerDispatcher(Dispatcher):
    def record(self, function: Callable[[], Any], namespace: dict[str, Any], tally: Tally) -> None:
        chainer = self.module
        for base in filter(None, (chainer.Function, getattr(chainer, "FunctionNode", None))):
            base.__new__ = _remember_arguments
        # The key and the start of each call that is under way. Only the outermost is recorded.
        running: list[tuple[str | None, float]] = []

        def end(self: Any, *arguments: Any) -> None:
            key, start = running.pop()
            tally.add_seconds(key, perf_counter() - start)

        class Recorder(chainer.function.FunctionHook):  # type: ignore[name-defined]
            name = "opwatch"

            def forward_preprocess(self, node: Any, inputs: Any) -> None:
                key = None if running else tally.note(type(_own(node)).__name__, partial(_as_call, node, inputs))
                vars(node)["_opwatch_key"] = key
                running.append((key, perf_counter()))

            def backward_preprocess(self, node: Any, inputs: Any, gradients: Any) -> None:
                forward = tally.calls.get(vars(node).get("_opwatch_key", ""))
                key = None
                if forward and not running:
                    key = tally.note(forward.name, lambda with_values: _as_backward(forward, node))
                running.append((key, perf_counter()))

            forward_postprocess = backward_postprocess = end

        with Recorder():
            function()

    def replay(self, call: Call) -> Replay:
        chainer, make = self.module, ArrayMaker()
        module, _, name = call.name.rpartition(".")
        args, kwargs = map_leaves(call.made_with, make)
        try:
            kind = getattr(importlib.import_module(module), name)
            kind(*args, **kwargs)
        except (ImportError, AttributeError, TypeError) as error:
            raise Unsupported(f"this revision lacks the API: {error}") from None
        inputs = [chainer.Variable(make(one)) for one in call.args]

        def forward() -> Any:
            node = kind(*args, **kwargs)
            return node.apply(tuple(inputs)) if hasattr(node, "apply") else node(*inputs)

        if call.direction == "forward":
            return Replay(forward)
        for variable, array in zip(inputs, call.args, strict=True):
            # Before version 2, every input gets a gradient.
            vars(variable)["_requires_grad"] = array.has_gradient
            vars(getattr(variable, "node", variable))["_requires_grad"] = array.has_gradient
        returned = forward()
        output = returned[0] if isinstance(returned, tuple) else returned
        gradient = make(Array(output.data.shape, output.data.dtype.name, device=call.device))

        def backward() -> None:
            for variable in inputs:
                variable.grad = None
            output.grad = gradient
            output.backward()

        return Replay(backward)


def _remember_arguments(kind: type, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of `__new__`. A constructor's arguments change less between revisions than its attributes."""
    made: Any = object.__new__(kind)
    made._opwatch_arguments = list(args), kwargs
    return made


def _own(node: Any) -> Any:
    """From version 3, an old-style function is wrapped in a node."""
    return node.function if type(node).__name__ == "FunctionAdapter" else node


def _as_call(node: Any, inputs: Any, with_values: bool) -> Call:
    kind = type(_own(node))
    if not hasattr(_own(node), "_opwatch_arguments") or not kind.__module__.startswith("chainer"):
        raise CannotReplay("it is not a function of a library that is made anew for each call")
    args, made_with = described((list(inputs), _own(node)._opwatch_arguments), partial(describe_ndarray, with_values))
    return Call(f"{kind.__module__}.{kind.__name__}", args, made_with=made_with)


def _as_backward(forward: Call, node: Any) -> Call:
    wanted = [
        getattr(one, "requires_grad", True) and array.dtype.startswith("float")
        for one, array in zip(node.inputs, forward.args, strict=True)
    ]
    args = [replace(array, has_gradient=bool(has)) for array, has in zip(forward.args, wanted, strict=True)]
    return replace(forward, args=args, direction="backward", times=1)
