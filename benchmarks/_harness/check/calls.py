"""The calls that check a pass, and what they may do to their arguments and their memory.

A pass runs first on other data, and then on the timed data in the same arrays. Anything that it remembers from earlier
calls then makes it wrong where the reference sees it, so one evaluation of the reference is enough.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from ..binding import staged
from ..declare.cases import Case
from ..declare.inputs import OTHER, TIMED
from ..identity.digests import describe
from .arguments import Arguments
from .judges import Answer, TileJudge, judge_of
from .records import PassedCheck, Summary
from .tolerances import WrongAnswer, as_sequence, saying
from .workload import Graph, Workload

_FRESH_DATA = "on new values in the same arrays"
_LATER = f"the first call was right, but later, {_FRESH_DATA}"


class PassCheck(ABC):
    direction: ClassVar[str]

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._framework = workload.framework
        self._judge = judge_of(workload)
        self._parameters = self._describe_parameters()

    def before_timing(self, has_run: bool) -> PassedCheck:
        """The thorough check. `has_run` says that the pass has already seen the timed data."""
        if tile := self._workload.tile:
            type(self)(tile).before_timing(has_run=False)
        other, timed = self._check_thoroughly(has_run)
        return PassedCheck(timed.summaries, other.summaries)

    def after_timing(self, passed: PassedCheck) -> None:
        """One more call, on other data. It exposes a cache that took many calls to warm."""
        with saying("after many calls"):
            self._require_arguments_unchanged(self._arguments())
        with saying(f"after many calls, {_FRESH_DATA}"):
            self.require_like(self._call_on(OTHER), passed.other)
        self._put_back()

    def without_reference(self, passed: PassedCheck) -> None:
        """For a random pass: all but the values, which must at least follow the data."""
        self._require_arguments_unchanged(self._arguments())
        other, timed = self._call_on(OTHER), self._call_on(TIMED)
        found, expected = (", ".join(one.form for one in summaries) for summaries in (timed.summaries, passed.timed))
        if found != expected:
            raise WrongAnswer(f"the {self.direction} pass gave {found}, but {expected} with `checked_with`")
        self._require_own_memory(other, timed)
        if self._agree(other.summaries, timed.summaries) and any(value.any() for value in timed.values):
            raise WrongAnswer(f"{_FRESH_DATA}, the {self.direction} pass gave its earlier result")
        self._put_back()

    def require_like(self, answer: Answer, right: Sequence[Summary]) -> None:
        """Judge the answer, unless it agrees with a right one. A large case's summaries are of too few rows to tell."""
        if self._workload.tile or not self._agree(answer.summaries, right):
            self._require_right(answer)

    @abstractmethod
    def _check_thoroughly(self, has_run: bool) -> tuple[Answer, Answer]:
        """Return a right answer for the other data, and one for the timed data."""

    @abstractmethod
    def _call_on(self, data: str) -> Answer:
        """Run the timed function once, on that data."""

    @abstractmethod
    def _require_right(self, *answers: Answer) -> None:
        """Have answers of `_call_on` judged."""

    @abstractmethod
    def _put_back(self) -> None:
        """Fill the arguments with the timed data again."""

    @abstractmethod
    def _arguments(self) -> list[Arguments]: ...

    @abstractmethod
    def _may_keep_buffer(self) -> bool:
        """Whether two calls may return the same memory, because allocating it was part of the untimed stage."""

    def _answer(self, data: str, held: list[Any], values: list[np.ndarray], arguments: Sequence[Arguments]) -> Answer:
        self._require_arguments_unchanged(arguments)
        taken = [span for one in arguments for span in one.spans()]
        spans = map(self._framework.span, held)
        return Answer(data, held, values, [range(0) if _overlaps(span, taken) else span for span in spans])

    def _require_arguments_unchanged(self, arguments: Sequence[Arguments]) -> None:
        for one in arguments:
            one.require_unchanged(self.direction, self._workload.overwritten)
        for name, described in self._describe_parameters().items():
            if described != self._parameters[name]:
                raise WrongAnswer(f"the {self.direction} pass changed the case's parameter {name}")

    def _describe_parameters(self) -> dict[str, str]:
        values = self._workload.values.items()
        return {name: describe(value) for name, value in values if isinstance(value, list | dict | np.ndarray)}

    def _require_own_memory(self, earlier: Answer, later: Answer) -> None:
        if _share_memory(earlier, later) and not self._may_keep_buffer():
            raise WrongAnswer(f"two calls of the {self.direction} pass returned the same memory")

    def _agree(self, ours: Sequence[Summary], theirs: Sequence[Summary]) -> bool:
        pairs, tolerance = zip(ours, theirs, strict=False), self._workload.tolerance
        return len(ours) == len(theirs) and all(one.agrees_with(other, tolerance) for one, other in pairs)


class ForwardCheck(PassCheck):
    direction = "forward"

    def answer_of(self, returned: Any, data: str) -> Answer:
        """Take what the forward pass returned, and check all of it but the values."""
        held = self._workload.outputs_in(returned)
        if any(output is None for output in held):
            raise WrongAnswer("the forward pass returned None")
        answer = self._answer(data, held, self._judge.copy_outputs(held), self._arguments())
        operator, case = self._workload.operator, self._workload.case
        if operator.keeps_layout and _has_layout_to_keep(case) and not self._framework.has_layout(held[0], case.layout):
            raise WrongAnswer(f"the output of a {case.layout} input is not {case.layout}")
        if case.dtype == "bfloat16" and not operator.declared_dtypes():
            # On the host it is float32 either way.
            for output, value in zip(held, answer.values, strict=True):
                if value.dtype.kind == "f" and not self._framework.is_bfloat16(output):
                    raise WrongAnswer(f"the output has the type {value.dtype.name}, not bfloat16")
        if operator.copies and not all(answer.own_memory):
            raise WrongAnswer("the output shares memory with an input, but must be a copy")
        return answer

    def _check_thoroughly(self, has_run: bool) -> tuple[Answer, Answer]:
        workload = self._workload
        forward = workload.forward_on(OTHER)
        first = other = self.answer_of(forward(), OTHER)
        if workload.tile:
            self._require_right(first)
        else:
            workload.arguments.fill(workload.arrays_of(OTHER), workload.overwritten)
            other = self.answer_of(forward(), OTHER)
        # A staged implementation's buffers go with it.
        del forward
        # A cache that is keyed on only some of the values now stores a wrong answer for the timed data. The near copy
        # may be no valid input, so neither its result nor an error counts.
        with suppress(Exception), np.errstate(all="ignore"):
            workload.forward_on_near_copy()()
        timed = self._call_on(TIMED)
        try:
            self._require_right(timed)
        except WrongAnswer as error:
            if not workload.tile and not self._is_right(first):
                raise
            raise WrongAnswer(f"{_LATER}, {error}") from None
        self._require_own_memory(other, timed)
        if other is not first:
            self._check_first_two_calls(first, other, timed, has_run)
        self._put_back()
        return other, timed

    def _check_first_two_calls(self, first: Answer, second: Answer, timed: Answer, has_run: bool) -> None:
        """The reference sees them only if they give cause for doubt."""
        self._require_own_memory(first, second)
        if _share_memory(first, second):
            self._require_buffer_is_only_written(timed)
        # An output that ignores the data may be one that was remembered before this check began.
        pairs = zip(first.summaries, timed.summaries, strict=False)
        is_suspect = has_run or any(self._agree([one], [other]) for one, other in pairs)
        has_other_types = [value.dtype for value in first.values] != [value.dtype for value in timed.values]
        if is_suspect or has_other_types or not self._agree(first.summaries, second.summaries):
            with saying("in its first two calls"):
                self._require_right(first, second)

    def _require_buffer_is_only_written(self, timed: Answer) -> None:
        """A function that reads its own buffer is in place, or returns what the untimed stage computed."""
        for output, values, memory in zip(timed.held, timed.values, timed.own_memory, strict=True):
            if memory:
                self._framework.overwrite(output, self._framework.for_overwriting(np.zeros_like(values)))
        with saying("it depends on what its output buffer held: with that cleared"):
            self._require_right(self._call_on(TIMED))

    def _is_right(self, answer: Answer) -> bool:
        try:
            self._require_right(answer)
        except WrongAnswer:
            return False
        return True

    def _call_on(self, data: str) -> Answer:
        return self.answer_of(self._workload.forward_on(data)(), data)

    def _require_right(self, *answers: Answer) -> None:
        self._judge.require_outputs(*answers)

    def _put_back(self) -> None:
        self._workload.forward_on(TIMED)

    def _arguments(self) -> list[Arguments]:
        return [self._workload.arguments]

    def _may_keep_buffer(self) -> bool:
        return self._workload.is_staged or self._workload.case.variation.spelling == "out"


class BackwardCheck(PassCheck):
    """On the timed graph, other data means another output gradient."""

    direction = "backward"

    def _check_thoroughly(self, has_run: bool) -> tuple[Answer, Answer]:
        self._start_on_other_graph()
        self._workload.forward_on(TIMED)
        other = self._call_on(OTHER)
        if isinstance(self._judge, TileJudge):
            with saying(_LATER):
                self._require_right(other)
                self._require_right(timed := self._call_on(TIMED))
            self._require_own_memory(other, timed)
            self._judge.require_weights_from_last_rows()
        else:
            self._require_own_memory(other, timed := self._call_on(TIMED))
            # The reference needs the room.
            other.held.clear()
            timed.held.clear()
            self._require_right(other, timed)
        return other, timed

    def _start_on_other_graph(self) -> None:
        graph = Graph(self._workload, OTHER)
        first = self._run(graph, OTHER)
        if tile := self._workload.tile:
            self._judge.require_gradients(graph, first)
            tile.forward_on(TIMED)
            return
        self._require_own_memory(first, second := self._run(graph, OTHER))
        if not self._agree(first.summaries, second.summaries):
            with saying("in its first two calls"):
                self._judge.require_gradients(graph, first, second)

    def _call_on(self, data: str) -> Answer:
        return self._run(self._workload.graph, data)

    def _run(self, graph: Graph, data: str) -> Answer:
        held = list(as_sequence(graph.backward_on(data)()))
        for number, (name, _) in enumerate(self._workload.leaves):
            if number >= len(held) or held[number] is None:
                raise WrongAnswer(f"the backward pass gave no gradient for {name}")
        return self._answer(data, held, self._judge.copy_gradients(held), [self._workload.arguments, graph.arguments])

    def _require_right(self, *answers: Answer) -> None:
        self._judge.require_gradients(self._workload.graph, *answers)

    def _put_back(self) -> None:
        self._workload.graph.backward_on(TIMED)

    def _arguments(self) -> list[Arguments]:
        return [self._workload.arguments, self._workload.graph.arguments]

    def _may_keep_buffer(self) -> bool:
        return isinstance(self._workload.operator.backward_implementation_for(type(self._framework)), staged)


def _has_layout_to_keep(case: Case) -> bool:
    if case.variation.is_generated:
        return case.layout == "channels_last" and "x" in case.variation.laid_out
    return not case.variation.tile


def _share_memory(one: Answer, other: Answer) -> bool:
    return any(_overlaps(span, other.own_memory) for span in one.own_memory)


def _overlaps(span: range, others: Sequence[range]) -> bool:
    return bool(span) and any(span.start < other.stop and other.start < span.stop for other in others)
