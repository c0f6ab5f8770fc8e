"""Checks plain callables on a user's own inputs: against a reference, or else against the first that passes."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from .._harness.asv.effort import bytes_of
from .._harness.check.tolerances import LOOSEST, WrongAnswer, saying
from .._unmeasurable import CannotMeasure
from .._work.devices import finishing
from .answers import Answer, tolerance_for
from .arrays import adapter, arrays_in, require_on_timed_gpu
from .checked import CheckedCall
from .gradients import Backward, require_finite_differences
from .inputs import Inputs
from .shortcuts import Witnesses, require_buffer_is_written

Function = Callable[..., Any]
# In multiples of the tolerance, as for the catalogue: the expected gradient has rounding errors of its own.
_GRADIENT_SLACK = 3


class _Expected(NamedTuple):
    answer: Answer
    # The implementation that gave it, if there is no reference.
    name: str | None


class PlainPoint:
    """`prepare` has, for some implementations, a function that turns the arguments into their own."""

    def __init__(
        self,
        made: Any,
        implementations: Mapping[str, Function],
        prepare: Mapping[str, Function],
        reference: Function | None,
        tolerance: float | None,
    ) -> None:
        self._implementations, self._prepare = implementations, prepare
        self._reference, self._tolerance = reference, tolerance
        self._shared = Inputs(made)
        self._prepared: dict[str, Inputs] = {}
        # By pass.
        self._expected: dict[str, _Expected] = {}
        others = [one for name, one in implementations.items() if name not in prepare]
        self._witnesses = Witnesses([reference] if reference else others, self._shared, self._require_right)
        if reference:
            with self._shared.kept():
                self._expected["forward"] = _Expected(Answer.of(reference(*self._shared.arguments)), None)
            self._expected["forward"].answer.require_numbers()
            self._witnesses.trust(reference, self._expected["forward"].answer, self._shared)

    def checked(self, name: str, direction: str) -> CheckedCall:
        inputs = self._inputs_of(name)
        with inputs.kept():
            check = self._check_forward if direction == "forward" else self._check_backward
            call, answer, first, arrays = check(name, inputs)

        def require_still_right(when: str = "after many calls") -> None:
            with inputs.kept(), saying(when):
                later = answer()
                inputs.require_unchanged()
                if not later.has_same_bits(first):
                    with saying("with its first call as the reference"):
                        later.require_close_to(first, 2 * self._tolerance_for(first, direction))

        require_still_right("the first call was right, but in a later one")
        if direction not in self._expected:
            self._expected[direction] = _Expected(first, name)
            if direction == "forward":
                self._witnesses.trust(self._implementations[name], first, inputs)
        on_gpu = [(array, owner) for array, owner in arrays if owner.gpu]
        for array, owner in on_gpu:
            require_on_timed_gpu(array, owner)
        framework = next((owner for _, owner in on_gpu or arrays), adapter("numpy", "cpu"))
        moved = sum(bytes_of(owner.storage(array)) for array, owner in arrays)
        return CheckedCall(call, framework, moved, inputs.require_unchanged, require_still_right)

    def _check_forward(self, name: str, inputs: Inputs) -> tuple[Function, Callable[[], Answer], Answer, list[Any]]:
        """Returns the call, what gives its answer, its first answer, and the arrays that it takes and returns."""
        call = finishing(partial(self._implementations[name], *inputs.arguments))
        returned = call()
        inputs.require_unchanged()
        first = Answer.of(returned)
        self._require_right(first)
        require_buffer_is_written(call, returned, inputs, lambda later: later.require_close_to(first, LOOSEST))
        self._witnesses.require_no_shortcut(call, first, inputs)
        return call, lambda: Answer.of(call()), first, arrays_in([returned, inputs.arguments])

    def _check_backward(self, name: str, inputs: Inputs) -> tuple[Function, Callable[[], Answer], Answer, list[Any]]:
        backward = Backward(self._implementations[name], inputs.arguments)
        first = backward.answer()
        inputs.require_unchanged()
        try:
            self._require_right_gradients(first, name)
        except WrongAnswer:
            if (through_preparing := self._gradients_through_preparing(name)) is None:
                raise
            self._require_right_gradients(through_preparing, name)
        return backward.call, backward.answer, first, arrays_in([backward.gradients, backward.call(), inputs.arguments])

    def _gradients_through_preparing(self, name: str) -> Answer | None:
        """Those of the shared inputs. The gradient of a prepared one, such as a transposed weight, is another."""
        if name not in self._prepare:
            return None
        function, prepare = self._implementations[name], self._prepare[name]
        with suppress(Exception), self._shared.kept():
            return Backward(
                lambda *shared: function(*Inputs(prepare(*shared)).arguments), self._shared.arguments
            ).answer()
        return None

    def _inputs_of(self, name: str) -> Inputs:
        """All others get the very same arrays, so that where those lie in memory favours none."""
        if name in self._prepare and name not in self._prepared:
            with self._shared.kept(), saying("in `prepare`"):
                made = self._prepare[name](*self._shared.arguments)
                self._shared.require_unchanged()
            self._prepared[name] = Inputs(made)
        return self._prepared.get(name, self._shared)

    def _require_right(self, found: Answer) -> None:
        if expected := self._expected.get("forward"):
            self._compare(found, expected, "forward")
        else:
            found.require_numbers()

    def _require_right_gradients(self, found: Answer, name: str) -> None:
        with saying("in its gradients"):
            if self._reference and self._reference_gradients:
                self._compare(found, _Expected(self._reference_gradients, None), "backward")
            elif self._reference:
                tolerance = self._tolerance_for(self._expected["forward"].answer, "forward")
                require_finite_differences(found, self._reference, self._shared.arguments, tolerance)
            elif expected := self._expected.get("backward"):
                self._compare(found, expected, "backward")
            else:
                found.require_numbers()
                # The others have the gradients of the shared inputs.
                self._expected["backward"] = _Expected(self._gradients_through_preparing(name) or found, name)

    def _compare(self, found: Answer, expected: _Expected, direction: str) -> None:
        with saying(f"with {expected.name} as the reference") if expected.name else nullcontext():
            found.require_close_to(expected.answer, self._tolerance_for(expected.answer, direction))

    def _tolerance_for(self, expected: Answer, direction: str) -> float:
        tolerance = tolerance_for(self._shared.arguments, expected) if self._tolerance is None else self._tolerance
        return tolerance if direction == "forward" else max(tolerance, min(_GRADIENT_SLACK * tolerance, LOOSEST))

    @cached_property
    def _reference_gradients(self) -> Answer | None:
        """None if it has no backward pass, which shows in many ways."""
        assert self._reference is not None
        with suppress(CannotMeasure, RuntimeError, TypeError), self._shared.kept():
            return Backward(self._reference, self._shared.arguments).answer()
        return None
