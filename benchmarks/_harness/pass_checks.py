"""The calls that check a pass. docs/measuring.md gives the rule, and checks.py judges the values.

A pass runs first on other data, and then on the timed data in the same arrays. Anything that it remembers from earlier
calls then makes it wrong where the reference sees it, so one evaluation of the reference is enough.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from . import checks, precision
from .arguments import Arguments
from .binding import staged
from .checks import WrongAnswer
from .digests import describe, fingerprint
from .passed_checks import PassedCheck
from .reference import evaluate_reference
from .right_answers import Answer
from .summary import Summary
from .values import host_dtype
from .versions import check_version_for
from .workload import OTHER, TIMED, Graph, Workload

FRESH_DATA = "on new values in the same arrays"


@dataclass(frozen=True)
class Result:
    """What one call gave."""

    # The framework's own arrays. While they are held, nothing else can have their memory.
    held: list[Any]
    values: list[np.ndarray]
    # For each held array, its memory, or an empty range if that belongs to an argument.
    own_memory: list[range]

    @cached_property
    def summaries(self) -> list[Summary]:
        return [Summary.of(value) for value in self.values]


class PassCheck(ABC):
    direction: ClassVar[str]

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._framework = workload.framework
        self._tolerance = workload.tolerance
        self._parameters = self._describe_parameters()

    @abstractmethod
    def before_timing(self, has_run: bool) -> PassedCheck:
        """The thorough check. `has_run` says that the pass has already seen the timed data."""

    def after_timing(self, passed: PassedCheck) -> None:
        """One more call, on other data. It exposes a cache that took many calls to warm."""
        with saying("after many calls"):
            self._require_arguments_unchanged()
        with saying(f"after many calls, {FRESH_DATA}"):
            result = self._call_on(OTHER)
            if not self._agree(result.summaries, passed.other):
                self._judge(OTHER, result)
        self._put_back()

    def without_reference(self, passed: PassedCheck) -> None:
        """For a random pass: all but the values, which must at least follow the data."""
        self._require_arguments_unchanged()
        other, timed = self._call_on(OTHER), self._call_on(TIMED)
        if list(map(_form, timed.summaries)) != list(map(_form, passed.timed)):
            found, expected = (", ".join(map(_form, one)) for one in (timed.summaries, passed.timed))
            raise WrongAnswer(f"the {self.direction} pass gave {found}, but {expected} with `checked_with`")
        self._require_own_memory(other, timed)
        if self._agree(other.summaries, timed.summaries) and any(value.any() for value in timed.values):
            raise WrongAnswer(f"{FRESH_DATA}, the {self.direction} pass gave its earlier result")
        self._put_back()

    @abstractmethod
    def _call_on(self, data: str) -> Result:
        """Run the timed function once, on that data."""

    @abstractmethod
    def _judge(self, data: str, *results: Result) -> None:
        """Compare results of `_call_on(data)` with the reference."""

    @abstractmethod
    def _put_back(self) -> None:
        """Fill the arguments with the timed data again."""

    @abstractmethod
    def _arguments(self) -> list[Arguments]: ...

    def _answer(self, inputs: str, calls: Sequence[Sequence[np.ndarray]]) -> Answer:
        """What some calls gave for those inputs."""
        workload = self._workload
        arrays = workload.arrays_of(inputs)
        names = (list(arrays), workload.differentiated, list(map(len, calls)))
        question = fingerprint(
            check_version_for(workload.operator, workload.case), workload.case.label, self.direction, names
        )
        return Answer(question, [*arrays.values(), *(array for call in calls for array in call)])

    def _result(self, held: list[Any], values: list[np.ndarray], arguments: Sequence[Arguments]) -> Result:
        self._require_arguments_unchanged(arguments)
        taken = [span for one in arguments for span in one.spans()]
        spans = map(self._framework.span, held)
        return Result(held, values, [range(0) if _overlaps(span, taken) else span for span in spans])

    def _require_arguments_unchanged(self, arguments: Sequence[Arguments] = ()) -> None:
        for one in arguments or self._arguments():
            one.require_unchanged(self.direction, self._workload.overwritten)
        for name, described in self._describe_parameters().items():
            if described != self._parameters[name]:
                raise WrongAnswer(f"the {self.direction} pass changed the case's parameter {name}")

    def _describe_parameters(self) -> dict[str, str]:
        values = self._workload.values.items()
        return {name: describe(value) for name, value in values if isinstance(value, list | dict | np.ndarray)}

    def _require_own_memory(self, earlier: Result, later: Result) -> None:
        if _share_memory(earlier, later) and not self._may_keep_buffer:
            raise WrongAnswer(f"two calls of the {self.direction} pass returned the same memory")

    @property
    def _may_keep_buffer(self) -> bool:
        """Allocating an output is part of what a staged implementation may prepare."""
        return self._workload.is_staged or self._workload.case.spelling == "out"

    def _agree(self, ours: Sequence[Summary], theirs: Sequence[Summary]) -> bool:
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(one.agrees_with(other, self._tolerance) for one, other in pairs)


class OfForwardPass(PassCheck):
    direction = "forward"

    def _put_back(self) -> None:
        self._workload.forward_on(TIMED)

    def _arguments(self) -> list[Arguments]:
        return [self._workload.arguments]


class OfBackwardPass(PassCheck):
    """On the timed graph, other data means another output gradient."""

    direction = "backward"

    @property
    def _may_keep_buffer(self) -> bool:
        """A backward pass that the declaration writes out may prepare its buffers too."""
        return isinstance(self._workload.operator.backward_implementation_for(type(self._framework)), staged)

    def _put_back(self) -> None:
        self._workload.graph.backward_on(TIMED)

    def _arguments(self) -> list[Arguments]:
        return [self._workload.arguments, self._workload.graph.arguments]


class ForwardCheck(OfForwardPass):
    def before_timing(self, has_run: bool) -> PassedCheck:
        forward = self._workload.forward_on(OTHER)
        first = self.result_of(forward())
        self._workload.arguments.fill(self._workload.arrays_of(OTHER), self._workload.overwritten)
        second = self.result_of(forward())
        # A cache that is keyed on only some of the values now stores a wrong answer for the timed data. The near copy
        # may be no valid input, so neither its result nor an error counts.
        with suppress(Exception), np.errstate(all="ignore"):
            self._workload.forward_on_near_copy()()
        timed = self._call_on(TIMED)
        try:
            self._judge(TIMED, timed)
        except WrongAnswer as error:
            if not self._is_right(OTHER, first):
                raise
            raise WrongAnswer(f"the first call was right, but later, {FRESH_DATA}, {error}") from None
        self._require_own_memory(first, second)
        self._require_own_memory(second, timed)
        if _share_memory(first, second):
            self._require_buffer_is_only_written(timed)
        # An output that ignores the data may be one that was remembered before this check began.
        pairs = zip(first.summaries, timed.summaries, strict=False)
        is_suspect = has_run or any(one.agrees_with(other, self._tolerance) for one, other in pairs)
        if is_suspect or not self._agree(first.summaries, second.summaries) or not _same_types(first, timed):
            with saying("in its first two calls"):
                self._judge(OTHER, first, second)
        self._put_back()
        return PassedCheck(timed.summaries, second.summaries)

    def result_of(self, returned: Any) -> Result:
        held = self._workload.outputs_in(returned)
        if any(output is None for output in held):
            raise WrongAnswer("the forward pass returned None")
        values = [np.array(self._framework.to_host(output), order="C") for output in held]
        result = self._result(held, values, self._arguments())
        operator, case = self._workload.operator, self._workload.case
        has_layout_to_keep = not case.is_generated or (case.layout == "channels_last" and "x" in case.laid_out)
        if operator.keeps_layout and has_layout_to_keep and not self._framework.has_layout(held[0], case.layout):
            raise WrongAnswer(f"the output of a {case.layout} input is not {case.layout}")
        if case.dtype == "bfloat16" and not operator.declared_dtypes():
            # On the host it is float32 either way.
            for output, value in zip(held, values, strict=True):
                if value.dtype.kind == "f" and not self._framework.is_bfloat16(output):
                    raise WrongAnswer(f"the output has the type {value.dtype.name}, not bfloat16")
        if operator.copies and not all(result.own_memory):
            raise WrongAnswer("the output shares memory with an input, but must be a copy")
        return result

    def require_right(self, result: Result, passed: PassedCheck) -> None:
        """Check a result for the timed data."""
        if not self._agree(result.summaries, passed.timed):
            self._judge(TIMED, result)

    def _call_on(self, data: str) -> Result:
        return self.result_of(self._workload.forward_on(data)())

    def _judge(self, data: str, *results: Result) -> None:
        answer = self._answer(data, [result.values for result in results])
        if not answer.is_known_right:
            expected = self._workload.reference_outputs(data)
            for result in results:
                self._compare(result, expected, data)
            answer.remember_as_right()

    def _is_right(self, data: str, result: Result) -> bool:
        try:
            self._judge(data, result)
        except WrongAnswer:
            return False
        return True

    def _compare(self, result: Result, expected: Sequence[np.ndarray], data: str) -> None:
        workload, case = self._workload, self._workload.case
        if through := workload.operator.checked_through:
            known = {**workload.values, **precision.widened(workload.arrays_of(data))}
            outputs = result.values[0] if len(result.values) == 1 else result.values
            observed = evaluate_reference(through, {**known, "outputs": outputs}, {})
            precision.check_outputs(observed, expected, case, self._tolerance)
            return
        precision.check_outputs(result.values, expected, case, self._tolerance)
        dtype, declared = host_dtype(case.dtype), workload.operator.declared_dtypes()
        if case.is_wide and np.dtype(dtype).kind in "biu" and not declared:
            precision.check_kinds(result.values, expected, dtype)
            return
        # What is declared was written for the declared cases. In another type, the natural one is right too.
        also = [dtype] if declared and case.is_generated and "float32" in declared else []
        inputs = [array.dtype for array in workload.arrays.values()]
        checks.check_dtypes(result.values, expected, dtype, inputs, [*declared, *also])

    def _require_buffer_is_only_written(self, timed: Result) -> None:
        """A function that reads its own buffer is in place, or returns what the untimed stage computed."""
        for output, values, memory in zip(timed.held, timed.values, timed.own_memory, strict=True):
            if memory:
                self._framework.overwrite(output, self._framework.for_overwriting(np.zeros_like(values)))
        with saying("it depends on what its output buffer held: with that cleared"):
            self._judge(TIMED, self._call_on(TIMED))


class BackwardCheck(OfBackwardPass):
    def before_timing(self, has_run: bool) -> PassedCheck:
        self._start_on_other_graph()
        self._workload.forward_on(TIMED)
        graph = self._workload.graph
        other, timed = self._call_on(OTHER), self._call_on(TIMED)
        self._require_own_memory(other, timed)
        # The reference needs the room.
        other.held.clear()
        timed.held.clear()
        self._judge_on(graph, TIMED, [(OTHER, other), (TIMED, timed)])
        return PassedCheck(timed.summaries, other.summaries)

    def _start_on_other_graph(self) -> None:
        graph = Graph(self._workload, self._workload.forward_on(OTHER), OTHER)
        first, second = self._run(graph, graph.backward), self._run(graph, graph.backward)
        self._require_own_memory(first, second)
        if not self._agree(first.summaries, second.summaries):
            with saying("in its first two calls"):
                self._judge_on(graph, OTHER, [(OTHER, first), (OTHER, second)])

    def _call_on(self, data: str) -> Result:
        graph = self._workload.graph
        return self._run(graph, graph.backward_on(data))

    def _run(self, graph: Graph, backward: Callable[[], Any]) -> Result:
        held = list(checks.as_sequence(backward()))
        return self._result(held, self._workload.gradients_in(held), [self._workload.arguments, graph.arguments])

    def _judge(self, data: str, *results: Result) -> None:
        self._judge_on(self._workload.graph, TIMED, [(data, result) for result in results])

    def _judge_on(self, graph: Graph, inputs: str, results: Sequence[tuple[str, Result]]) -> None:
        workload = self._workload
        answer = self._answer(inputs, [[graph.output_gradient(data), *result.values] for data, result in results])
        if answer.is_known_right:
            return
        reference = workload.operator.gradient_reference or workload.operator.reference
        checks.check_gradients(
            [
                (graph.output_gradient(data), dict(zip(workload.differentiated, result.values, strict=True)))
                for data, result in results
            ],
            lambda arrays: evaluate_reference(reference, workload.values, arrays)[0],
            precision.widened(workload.arrays_of(inputs)),
            self._tolerance,
        )
        answer.remember_as_right()


CHECKS: dict[str, type[PassCheck]] = {"forward": ForwardCheck, "backward": BackwardCheck}


@contextmanager
def saying(when: str) -> Iterator[None]:
    try:
        yield
    except WrongAnswer as error:
        raise WrongAnswer(f"{when}, {error}") from None


def _form(summary: Summary) -> str:
    return f"{summary.dtype} of shape {tuple(summary.shape)}"


def _same_types(one: Result, other: Result) -> bool:
    return [value.dtype for value in one.values] == [value.dtype for value in other.values]


def _share_memory(one: Result, other: Result) -> bool:
    return any(_overlaps(span, other.own_memory) for span in one.own_memory)


def _overlaps(span: range, others: Sequence[range]) -> bool:
    return bool(span) and any(span.start < other.stop and other.start < span.stop for other in others)
