"""Finds a callable that gives the right answer for these inputs without doing the work.

Other values may be no valid input, so an answer for those is never compared with the reference's. All that counts is
whether it changes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._harness.check.tolerances import LOOSEST, WrongAnswer, saying
from .answers import Answer
from .arrays import arrays_in
from .inputs import Change, Inputs

Function = Callable[..., Any]


class Witnesses:
    """Tells how the right answer follows the inputs: by the reference, or else by the implementations."""

    def __init__(self, functions: Sequence[Function], inputs: Inputs, require_right: Callable[[Answer], None]) -> None:
        self._functions, self._inputs, self._require_right = functions, inputs, require_right
        self._trusted: tuple[Function, Answer, Inputs] | None = None

    def trust(self, function: Function, answer: Answer, inputs: Inputs) -> None:
        """This one has given the expected answer."""
        self._trusted = function, answer, inputs

    def require_no_shortcut(self, call: Callable[[], Any], first: Answer, inputs: Inputs) -> None:
        halved = _answer_after(Change.FIRST_HALVED, call, inputs)
        if halved and not _agree(halved, first, 2 * LOOSEST):
            # On standard normal values, a wide row is nearly normalised as it is. Prepared arguments may be others.
            if self._trusted and self._trusted[2] is inputs and self._ignores_scale:
                raise WrongAnswer("its result follows the scale of its first array, and the expected one does not")
        elif halved is None or halved.has_same_bits(first):
            other = _answer_after(Change.UNEVENLY_HALVED, call, inputs)
            if other and other.has_same_bits(first) and self._follows_values:
                raise WrongAnswer("on new values in the same arrays, it gives its earlier result")

    @cached_property
    def _ignores_scale(self) -> bool:
        assert self._trusted is not None
        function, answer, inputs = self._trusted
        halved = _answer_after(Change.FIRST_HALVED, partial(function, *inputs.arguments), inputs)
        return halved is not None and _agree(halved, answer, LOOSEST / 5)

    @cached_property
    def _follows_values(self) -> bool:
        return any(self._follows(partial(function, *self._inputs.arguments)) for function in self._functions)

    def _follows(self, call: Callable[[], Any]) -> bool:
        """Only a right one is a witness."""
        with suppress(Exception), self._inputs.kept():
            before = Answer.of(call())
            self._inputs.require_unchanged()
            self._require_right(before)
            after = _answer_after(Change.UNEVENLY_HALVED, call, self._inputs)
            return after is not None and not _agree(after, before, LOOSEST)
        return False


def require_buffer_is_written(
    call: Callable[[], Any], returned: Any, inputs: Inputs, require_right: Callable[[Answer], None]
) -> None:
    """If two calls return the same memory, it may hold what another implementation has left there."""
    taken = [framework.span(array) for array, framework in arrays_in(inputs.arguments)]
    again = call()
    spans = [framework.span(array) for array, framework in arrays_in(again)]
    kept = [
        array
        for array, framework in arrays_in(returned)
        if (span := framework.span(array)) in spans and span and not any(span.start in other for other in taken)
    ]
    with (
        Inputs(kept).changed(Change.CLEARED) as is_cleared,
        saying("it returns the same memory, and with that cleared"),
    ):
        if is_cleared:
            require_right(Answer.of(call()))


def _answer_after(change: Change, call: Callable[[], Any], inputs: Inputs) -> Answer | None:
    """None if nothing can be changed, or if the new values are no valid input."""
    with suppress(Exception), inputs.changed(change) as has_changed, np.errstate(all="ignore"):
        return Answer.of(call()) if has_changed else None
    return None


def _agree(one: Answer, other: Answer, tolerance: float) -> bool:
    try:
        one.require_close_to(other, tolerance)
    except WrongAnswer:
        return False
    return True
