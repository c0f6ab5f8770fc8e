"""Decides whether the values that a call gave are right: by the reference, or in a large case by its tile."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._gpu.large_arrays import Blocks, Growth, plain
from ..declare.inputs import TIMED
from ..declare.values import host_dtype
from ..identity.digests import fingerprint
from .records import Summary, unless_known_right
from .reference import evaluate_reference
from .tiling import Tiling
from .tolerances import (
    LOOSEST,
    WrongAnswer,
    as_sequence,
    check_dtypes,
    check_gradients,
    check_kinds,
    check_outputs,
    saying,
    widened,
)
from .workload import Graph, Workload

# In multiples of the tolerance. A large gradient is compared with the tile's, which has rounding errors of its own.
_GRADIENT_SLACK = 3
_WEIGHT_SLACK = 10
# Over the whole batch, a weight's gradient sums millions of terms that repeat, so their rounding errors don't cancel.
_SUMMED_WEIGHT_SLACK = 100


@dataclass(frozen=True)
class Answer:
    """What one call gave."""

    # TIMED or OTHER: what the inputs held, or in a backward pass the output gradient.
    data: str
    # The framework's own arrays. While they are held, nothing else can have their memory.
    held: list[Any]
    # Copies on the host. Of a large case, only the last rows.
    values: list[np.ndarray]
    # For each held array, its memory, or an empty range if that belongs to an argument.
    own_memory: list[range]

    @cached_property
    def summaries(self) -> list[Summary]:
        return [Summary.of(value) for value in self.values]


class Judge(ABC):
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._framework = workload.framework
        self._tolerance = workload.tolerance

    @abstractmethod
    def copy_outputs(self, held: Sequence[Any]) -> list[np.ndarray]:
        """The `values` of a forward pass's answer."""

    @abstractmethod
    def copy_gradients(self, held: Sequence[Any]) -> list[np.ndarray]:
        """The `values` of a backward pass's answer."""

    @abstractmethod
    def require_outputs(self, *answers: Answer) -> None:
        """Raise `WrongAnswer` unless these answers of the forward pass, all for the same data, are right."""

    @abstractmethod
    def require_gradients(self, graph: Graph, *answers: Answer) -> None:
        """Raise `WrongAnswer` unless these answers of the graph's backward pass are right."""


class ReferenceJudge(Judge):
    """Compares on the host with the float64 reference. That is costly, so answers are best judged together."""

    def copy_outputs(self, held: Sequence[Any]) -> list[np.ndarray]:
        return [np.array(self._framework.to_host(output), order="C") for output in held]

    def copy_gradients(self, held: Sequence[Any]) -> list[np.ndarray]:
        """One array for each differentiated input, even if the pass takes it in pieces."""
        arrays = self._workload.arrays
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in self._workload.differentiated}
        for (name, leaf), gradient in zip(self._workload.leaves, map(self._framework.to_host, held), strict=False):
            if (gradient.shape, gradient.dtype) != (tuple(leaf.shape), arrays[name].dtype):
                raise WrongAnswer(
                    f"the gradient of {name} is {gradient.dtype} of shape {gradient.shape}, "
                    f"but {name} is {arrays[name].dtype} of shape {tuple(leaf.shape)}"
                )
            pieces[name].append(gradient)
        return [np.stack(pieces[name]).reshape(arrays[name].shape) for name in pieces]

    def require_outputs(self, *answers: Answer) -> None:
        def compare() -> None:
            expected = self._workload.reference_outputs(answers[0].data)
            for answer in answers:
                self._compare_outputs(answer, expected)

        self._unless_known("forward", answers[0].data, [answer.values for answer in answers], compare)

    def require_gradients(self, graph: Graph, *answers: Answer) -> None:
        workload = self._workload
        reference = workload.operator.gradient_reference or workload.operator.reference
        calls = [[graph.output_gradient(answer.data), *answer.values] for answer in answers]

        def compare() -> None:
            check_gradients(
                [(given, dict(zip(workload.differentiated, gradients, strict=True))) for given, *gradients in calls],
                lambda arrays: evaluate_reference(reference, workload.values, arrays)[0],
                widened(workload.arrays_of(graph.data)),
                self._tolerance,
            )

        self._unless_known("backward", graph.data, calls, compare)

    def _unless_known(
        self, direction: str, inputs: str, calls: Sequence[Sequence[np.ndarray]], compare: Callable[[], None]
    ) -> None:
        workload, arrays = self._workload, self._workload.arrays_of(inputs)
        names = (list(arrays), workload.differentiated, list(map(len, calls)))
        question = fingerprint(
            workload.operator.check_version_for(workload.case), workload.case.label, direction, names
        )
        unless_known_right(question, [*arrays.values(), *(array for call in calls for array in call)], compare)

    def _compare_outputs(self, answer: Answer, expected: Sequence[np.ndarray]) -> None:
        workload, case, values = self._workload, self._workload.case, answer.values
        if through := workload.operator.checked_through:
            known = {**workload.values, **widened(workload.arrays_of(answer.data))}
            observed = evaluate_reference(through, {**known, "outputs": values[0] if len(values) == 1 else values}, {})
            check_outputs(observed, expected, self._tolerance, case.variation.pattern)
            return
        check_outputs(values, expected, self._tolerance, case.variation.pattern)
        dtype, declared = host_dtype(case.dtype), workload.operator.declared_dtypes()
        if case.is_wide and np.dtype(dtype).kind in "biu" and not declared:
            check_kinds(values, expected, dtype)
            return
        # What is declared was written for the declared cases. In another type, the natural one is right too.
        also = [dtype] if declared and case.variation.is_generated and "float32" in declared else []
        check_dtypes(values, expected, dtype, [array.dtype for array in workload.arrays.values()], [*declared, *also])


class TileJudge(Judge):
    """Compares every element of a large case with its tile's answer, which must have passed its own check.

    The arrays stay on the device, where the next call may overwrite them, so each answer has to be judged at once.
    """

    def __init__(self, workload: Workload, tile: Workload, tiling: Tiling) -> None:
        super().__init__(workload)
        self._tile, self._tiling = tile, tiling

    def copy_outputs(self, held: Sequence[Any]) -> list[np.ndarray]:
        arrays = [plain(self._framework, one) for one in held]
        return [np.array(self._framework.to_host(one[-1:] if one.ndim else one)) for one in arrays]

    def copy_gradients(self, held: Sequence[Any]) -> list[np.ndarray]:
        return self.copy_outputs(held)

    def require_outputs(self, *answers: Answer) -> None:
        tiling, dtypes = self._tiling, [output.dtype for output in self._tile.outputs()]
        for answer in answers:
            references = tiling.references(answer.data)
            if len(answer.held) != len(references):
                raise WrongAnswer(f"{len(answer.held)} outputs, but the reference has {len(references)}")
            for number, (output, growth) in enumerate(zip(answer.held, tiling.growths, strict=True)):
                name = "the output" if len(references) == 1 else f"output {number}"
                small = references[number] * tiling.repeats if growth == Growth.SUM else references[number]
                order = tiling.orders[answer.data] if growth == Growth.ROWS else None
                self._compare(name, output, np.asarray(small), dtypes[number], order)

    def require_gradients(self, graph: Graph, *answers: Answer) -> None:
        tiling = self._tiling
        # Each row of a mean weighs less, the more rows there are.
        weight = 1 / tiling.repeats if tiling.growths[0] == Growth.MEAN else 1
        for answer in answers:
            for (name, small), gradient in zip(self._tile_gradients(graph, answer.data), answer.held, strict=False):
                title, expected = f"the gradient of {name}", weight * small.astype(np.float64)
                if name in tiling.inputs:
                    self._compare(title, gradient, expected, small.dtype, tiling.orders[graph.data], _GRADIENT_SLACK)
                else:
                    self._compare(title, gradient, expected * tiling.repeats, small.dtype, None, _SUMMED_WEIGHT_SLACK)

    def require_weights_from_last_rows(self) -> None:
        """A few rows are lost in a sum over the batch. With an output gradient for only those, they are all of it."""
        tiling, graph = self._tiling, self._workload.graph
        if tiling.growths[0] != Growth.ROWS or set(self._workload.differentiated) <= set(tiling.inputs):
            return
        last_rows = Blocks.of(graph.output_gradient(TIMED), tiling.orders[TIMED]).only_last_copies()
        of_tile = self._tile_gradients(graph, TIMED)
        for (name, small), gradient in zip(of_tile, graph.gradients_for(last_rows), strict=False):
            if name not in tiling.inputs:
                title = f"the gradient of {name} from the last rows"
                self._compare(title, gradient, small, small.dtype, None, _WEIGHT_SLACK)

    def _tile_gradients(self, graph: Graph, data: str) -> list[tuple[str, np.ndarray]]:
        assert graph.tile is not None
        pairs = zip(self._workload.leaves, as_sequence(graph.tile.backward_on(data)()), strict=False)
        return [(name, self._framework.to_host(gradient)) for (name, _), gradient in pairs]

    def _compare(
        self, name: str, array: Any, small: np.ndarray, dtype: np.dtype[Any], order: np.ndarray | None, slack: int = 1
    ) -> None:
        """Compare with the blocks of `small` in that order, or without an order with `small` itself."""
        framework, tolerance = self._framework, min(slack * self._tolerance, LOOSEST)
        shape = small.shape if order is None else Blocks.of(small, order).shape
        if tuple(array.shape) != shape:
            raise WrongAnswer(f"{name} has shape {tuple(array.shape)}, but should have {shape}")
        on_host = framework.to_host(array if order is None else plain(framework, array)[:1])
        if on_host.dtype != dtype:
            raise WrongAnswer(f"{name} has the type {on_host.dtype.name}, but {dtype.name} in a small case")
        if order is None:
            with saying(f"in {name}"):
                check_outputs([on_host], [small], tolerance)
            return
        allowed = None
        if small.dtype.kind in "fc":
            magnitudes = np.abs(small).astype(np.float64)
            bounds = tolerance * (magnitudes + np.sqrt(np.mean(magnitudes**2)))
            allowed = Blocks.of(bounds.astype(np.result_type(on_host.real, np.float32)), order).values
        if difference := Blocks.of(small.astype(dtype), order).first_difference(framework, array, allowed):
            where, found, expected = difference
            raise WrongAnswer(f"{name} is wrong: at {where} it is {found:.7g}, but should be {expected:.7g}")


def judge_of(workload: Workload) -> Judge:
    tile, tiling = workload.tile, workload.tiling
    return TileJudge(workload, tile, tiling) if tile and tiling else ReferenceJudge(workload)
