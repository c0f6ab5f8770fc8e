"""Checks plain callables on a user's own inputs: against a reference, or else against the first that passes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._harness.asv.effort import bytes_of
from .._harness.check.tolerances import LOOSEST, WrongAnswer, saying
from .._unmeasurable import CannotMeasure
from .._work.devices import finishing
from .answers import Answer, tolerance_for
from .arrays import adapter, arrays_in, require_on_timed_gpu
from .checked import CheckedCall
from .gradients import Backward, require_finite_differences
from .inputs import Inputs

Function = Callable[..., Any]
# In multiples of the tolerance, as for the catalogue: the expected gradient has rounding errors of its own.
_GRADIENT_SLACK = 3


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
        # By pass: the expected answer, and the implementation that gave it, if there is no reference.
        self._expected: dict[str, tuple[Answer, str | None]] = {}
        if reference:
            with _putting_back(self._shared):
                self._expected["forward"] = Answer.of(reference(*self._shared.arguments)), None
            self._expected["forward"][0].require_numbers()

    def checked(self, name: str, direction: str) -> CheckedCall:
        function, inputs = self._implementations[name], self._inputs_of(name)
        with _putting_back(inputs):
            if direction == "forward":
                call = finishing(partial(function, *inputs.arguments))
                returned = call()
                answer: Callable[[], Answer] = lambda: Answer.of(call())
                inputs.require_unchanged()
                first, arrays = Answer.of(returned), arrays_in([returned, inputs.arguments])
                on_gpu = [(array, owner) for array, owner in arrays if owner.gpu]
                for array, owner in on_gpu:
                    require_on_timed_gpu(array, owner)
                framework = next((owner for _, owner in on_gpu or arrays), adapter("numpy", "cpu"))
            else:
                backward = Backward(function, inputs.arguments)
                call, answer, framework = backward.call, backward.answer, backward.framework
                first, arrays = answer(), arrays_in([backward.gradient, call(), inputs.arguments])
                inputs.require_unchanged()
            self._require_right(first, direction)
            if direction == "forward":
                self._require_not_remembered(answer, first, inputs)

        def require_still_right(when: str = "after many calls") -> None:
            with _putting_back(inputs), saying(when):
                later = answer()
                inputs.require_unchanged()
                if not later.has_same_bits(first):
                    self._require_right(later, direction, first)

        require_still_right("the first call was right, but in a later one")
        self._expected.setdefault(direction, (first, name))
        moved = sum(bytes_of(owner.storage(array)) for array, owner in arrays)
        return CheckedCall(call, framework, moved, inputs.require_unchanged, require_still_right)

    def _inputs_of(self, name: str) -> Inputs:
        """All others get the very same arrays, so that where those lie in memory favours none."""
        if name in self._prepare and name not in self._prepared:
            made = self._prepare[name](*self._shared.arguments)
            with saying("in `prepare`"):
                self._shared.require_unchanged()
            self._prepared[name] = Inputs(made)
        return self._prepared.get(name, self._shared)

    def _require_right(self, found: Answer, direction: str, own_first: Answer | None = None) -> None:
        is_backward = direction == "backward"
        if is_backward and self._reference and self._reference_gradients is None:
            tolerance = self._tolerance_for(self._expected["forward"][0])
            require_finite_differences(found, self._reference, self._shared.arguments, tolerance)
            return
        expected, source = self._expected.get(direction, (own_first, "its first call"))
        if is_backward and self._reference:
            expected, source = self._reference_gradients, None
        if expected is None:
            found.require_numbers()
            return
        tolerance = self._tolerance_for(expected)
        if is_backward:
            tolerance = max(tolerance, min(_GRADIENT_SLACK * tolerance, LOOSEST))
        where = ["in its gradients"] * is_backward + [f"with {source} as the reference"] * bool(source)
        with saying(", ".join(where)) if where else nullcontext():
            found.require_close_to(expected, tolerance)

    def _tolerance_for(self, expected: Answer) -> float:
        return tolerance_for(self._shared.arguments, expected) if self._tolerance is None else self._tolerance

    @cached_property
    def _reference_gradients(self) -> Answer | None:
        """None if it has no backward pass, which shows in many ways."""
        assert self._reference is not None
        with suppress(CannotMeasure, RuntimeError, TypeError), _putting_back(self._shared):
            return Backward(self._reference, self._shared.arguments).answer()
        return None

    def _require_not_remembered(self, answer: Callable[[], Answer], first: Answer, inputs: Inputs) -> None:
        """A cache that is keyed on the arrays, and not on their values, would be timed in place of the work."""
        other = _on_halved(answer, inputs)
        if other and other.has_same_bits(first) and self._result_follows_inputs:
            raise WrongAnswer("on new values in the same arrays, it gives its earlier result")

    @cached_property
    def _result_follows_inputs(self) -> bool:
        """Whether halving them should change it. For a normalisation, or a position, it may not."""

        def follows(function: Function, inputs: Inputs) -> bool:
            with suppress(Exception), _putting_back(inputs):
                before = Answer.of(function(*inputs.arguments))
                inputs.require_unchanged()
                if after := _on_halved(lambda: Answer.of(function(*inputs.arguments)), inputs):
                    try:
                        after.require_close_to(before, self._tolerance_for(before))
                    except WrongAnswer:
                        # Only a right one is a witness.
                        self._require_right(before, "forward")
                        return True
            return False

        witnesses = [one for name, one in self._implementations.items() if name not in self._prepare]
        return any(follows(one, self._shared) for one in ([self._reference] if self._reference else witnesses))


def _on_halved(answer: Callable[[], Answer], inputs: Inputs) -> Answer | None:
    """None if nothing can be halved, or if the halves are no valid input."""
    with suppress(Exception), inputs.halved() as has_changed, np.errstate(all="ignore"):
        return answer() if has_changed else None
    return None


@contextmanager
def _putting_back(inputs: Inputs) -> Iterator[None]:
    """Whatever happens, the user's arrays keep their values."""
    try:
        yield
    finally:
        inputs.put_back()
