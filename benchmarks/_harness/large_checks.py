"""The check of a large case. Its tile gets the usual check, and then gives the answer for every row of the large one.

Results stay on the device, where every element is compared.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._frameworks.blocks import plain
from . import checks
from .arguments import Arguments
from .checks import WrongAnswer
from .large_workload import Growth, LargeGraph, LargeWorkload, blocks_of
from .pass_checks import (
    FRESH_DATA,
    BackwardCheck,
    ForwardCheck,
    OfBackwardPass,
    OfForwardPass,
    PassCheck,
    Result,
    saying,
)
from .passed_checks import PassedCheck
from .workload import OTHER, TIMED

# In multiples of the tolerance. A gradient is compared with the tile's, which has rounding errors of its own.
_GRADIENT_SLACK = 3
_WEIGHT_SLACK = 10
# Over the whole batch, a weight's gradient sums millions of terms that repeat, so their rounding errors don't cancel.
_SUMMED_WEIGHT_SLACK = 100
_LOOSEST = 0.05


class _LargeCheck(PassCheck):
    """The `values` of its results are only their last rows."""

    _workload: LargeWorkload

    def after_timing(self, passed: PassedCheck) -> None:
        with saying("after many calls"):
            self._require_arguments_unchanged()
        with saying(f"after many calls, {FRESH_DATA}"):
            self._judge(OTHER, self._call_on(OTHER))
        self._put_back()

    def _result_of(self, held: list[Any], arguments: Sequence[Arguments]) -> Result:
        arrays = [plain(self._framework, one) for one in held]
        ends = [np.array(self._framework.to_host(one[-1:] if one.ndim else one)) for one in arrays]
        return self._result(held, ends, arguments)

    def _require(
        self, name: str, array: Any, small: np.ndarray, dtype: np.dtype[Any], order: np.ndarray | None, slack: int = 1
    ) -> None:
        """Compare with the blocks of `small` in that order, or without an order with `small` itself."""
        framework, tolerance = self._framework, min(slack * self._tolerance, _LOOSEST)
        shape = small.shape if order is None else blocks_of(small, order).shape
        if tuple(array.shape) != shape:
            raise WrongAnswer(f"{name} has shape {tuple(array.shape)}, but should have {shape}")
        on_host = framework.to_host(array if order is None else plain(framework, array)[:1])
        if on_host.dtype != dtype:
            raise WrongAnswer(f"{name} has the type {on_host.dtype.name}, but {dtype.name} in a small case")
        if order is None:
            with saying(f"in {name}"):
                checks.check_outputs([on_host], [small], tolerance)
            return
        allowed = None
        if small.dtype.kind in "fc":
            magnitudes = np.abs(small).astype(np.float64)
            bounds = tolerance * (magnitudes + np.sqrt(np.mean(magnitudes**2)))
            allowed = blocks_of(bounds.astype(np.result_type(on_host.real, np.float32)), order).values
        if difference := blocks_of(small.astype(dtype), order).first_difference(framework, array, allowed):
            where, found, expected = difference
            raise WrongAnswer(f"{name} is wrong: at {where} it is {found:.7g}, but should be {expected:.7g}")


class LargeForwardCheck(_LargeCheck, OfForwardPass):
    def before_timing(self, has_run: bool) -> PassedCheck:
        workload = self._workload
        ForwardCheck(workload.tile).before_timing(has_run=False)
        first = self._call_on(OTHER)
        self._judge(OTHER, first)
        # A cache that is keyed on only some of the values now stores a wrong answer for the timed data.
        with suppress(Exception), np.errstate(all="ignore"):
            workload.forward_on_near_copy()()
        timed = self._call_on(TIMED)
        with saying(f"the first call was right, but later, {FRESH_DATA}"):
            self._judge(TIMED, timed)
        self._require_own_memory(first, timed)
        return PassedCheck(timed.summaries, first.summaries)

    def _call_on(self, data: str) -> Result:
        held = self._workload.outputs_in(self._workload.forward_on(data)())
        if any(output is None for output in held):
            raise WrongAnswer("the forward pass returned None")
        result = self._result_of(held, self._arguments())
        if self._workload.operator.copies and not all(result.own_memory):
            raise WrongAnswer("the output shares memory with an input, but must be a copy")
        return result

    def _judge(self, data: str, *results: Result) -> None:
        workload = self._workload
        references, dtypes = workload.reference_outputs(data), [output.dtype for output in workload.tile.outputs()]
        for result in results:
            if len(result.held) != len(references):
                raise WrongAnswer(f"{len(result.held)} outputs, but the reference has {len(references)}")
            for number, (output, growth) in enumerate(zip(result.held, workload.growths, strict=True)):
                name = "the output" if len(references) == 1 else f"output {number}"
                small = references[number] * workload.repeats if growth == Growth.SUM else references[number]
                order = workload.orders[data] if growth == Growth.ROWS else None
                self._require(name, output, np.asarray(small), dtypes[number], order)


class LargeBackwardCheck(_LargeCheck, OfBackwardPass):
    def before_timing(self, has_run: bool) -> PassedCheck:
        BackwardCheck(self._workload.tile).before_timing(has_run=False)
        self._start_on_other_graph()
        other = self._call_on(OTHER)
        with saying(f"the first call was right, but later, {FRESH_DATA}"):
            self._judge(OTHER, other)
            timed = self._call_on(TIMED)
            self._judge(TIMED, timed)
        self._require_own_memory(other, timed)
        self._judge_weights_at_far_end()
        return PassedCheck(timed.summaries, other.summaries)

    def _judge_weights_at_far_end(self) -> None:
        """A few rows are lost in a sum over the batch. With an output gradient for only those, they are all of it."""
        workload, graph = self._workload, self._workload.graph
        if workload.growths[0] != Growth.ROWS or set(workload.differentiated) <= set(workload.repeated):
            return
        of_tile = map(self._framework.to_host, checks.as_sequence(graph.tile.backward_on(TIMED)()))
        for name, gradient, small in zip(self._leaves, graph.gradients_of_last_blocks(), of_tile, strict=False):
            if name not in workload.repeated:
                title = f"the gradient of {name} from the last rows"
                self._require(title, gradient, small, small.dtype, None, _WEIGHT_SLACK)

    @property
    def _leaves(self) -> list[str]:
        """For each gradient that the pass returns, the name of its input."""
        return [name for name in self._workload.differentiated for _ in self._workload.arguments.pieces(name)]

    def _start_on_other_graph(self) -> None:
        graph = LargeGraph(self._workload, OTHER)
        self._judge_on(graph, OTHER, OTHER, self._run(graph, graph.backward))
        self._workload.tile.forward_on(TIMED)
        self._workload.forward_on(TIMED)

    def _call_on(self, data: str) -> Result:
        graph = self._workload.graph
        return self._run(graph, graph.backward_on(data))

    def _run(self, graph: LargeGraph, backward: Callable[[], Any]) -> Result:
        held = list(checks.as_sequence(backward()))
        for number, name in enumerate(self._leaves):
            if number >= len(held) or held[number] is None:
                raise WrongAnswer(f"the backward pass gave no gradient for {name}")
        return self._result_of(held, [self._workload.arguments, graph.arguments])

    def _judge(self, data: str, *results: Result) -> None:
        for result in results:
            self._judge_on(self._workload.graph, TIMED, data, result)

    def _judge_on(self, graph: LargeGraph, inputs: str, data: str, result: Result) -> None:
        workload = self._workload
        of_tile = map(self._framework.to_host, checks.as_sequence(graph.tile.backward_on(data)()))
        # Each row of a mean weighs less, the more rows there are.
        weight = 1 / workload.repeats if workload.growths[0] == Growth.MEAN else 1
        for name, gradient, small in zip(self._leaves, result.held, of_tile, strict=False):
            title, expected = f"the gradient of {name}", weight * small.astype(np.float64)
            if name in workload.repeated:
                self._require(title, gradient, expected, small.dtype, workload.orders[inputs], _GRADIENT_SLACK)
            else:
                self._require(title, gradient, expected * workload.repeats, small.dtype, None, _SUMMED_WEIGHT_SLACK)


LARGE_CHECKS: dict[str, type[PassCheck]] = {"forward": LargeForwardCheck, "backward": LargeBackwardCheck}
