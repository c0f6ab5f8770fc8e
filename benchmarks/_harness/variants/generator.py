"""Generates an operator's variants from one of its declared cases. Each varies one or two things."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence

from ..._contract import envvars
from ..._frameworks import under_test
from ..binding import bind, named_inputs, parameter_names
from ..declare.cases import FULL, SMOKE, WIDE, Case
from ..declare.declaration import Declaration
from ..declare.inputs import Input
from ..shape_rules import listed, reshaped
from ..suite import in_catalogue
from ..variant_rules import GENERAL, Variants
from . import grid
from .spellings import is_operator_expression, other_spellings

_SHAPES_IN_A_CYCLE = 8
# An input this many times smaller than the largest, such as a bias, has no layout variant of its own.
_NEGLIGIBLE = 16


def variants_of(operator: type[Declaration]) -> list[Case]:
    """There are thousands in all, so they exist only in a run that asks for them."""
    if grid.is_requested():
        return grid.cases_of(operator)
    declared = (case for case in operator.cases_by_label.values() if not case.variation.tile)
    candidates = [case for case in declared if case.tier != FULL and not case.library_off]
    if os.environ.get(envvars.TIER) != WIDE or not candidates:
        return []
    seed = min(candidates, key=lambda case: (case.layout != "contiguous", case.tier == SMOKE))
    try:
        generated = list(_Generator(operator, seed, candidates).cases())
    except Exception:
        # The rules don't fit this declaration, or its inputs raise an error that its own cases report.
        if in_catalogue(operator.__module__):
            raise
        return []
    new = {case.label: case for case in generated if case.label not in operator.cases_by_label}
    return [
        case.varied(is_forward_only=True) if _is_left_out(operator, "backward", case) else case
        for case in new.values()
        if not _is_left_out(operator, "forward", case)
    ]


def rules_of(operator: type[Declaration]) -> Variants:
    """The operator's `variants`, unless its declaration uses that name for something of its own."""
    return operator.variants if isinstance(operator.variants, Variants) else GENERAL


def _is_left_out(operator: type[Declaration], direction: str, case: Case) -> bool:
    words = {under_test().name, direction, *case.label.replace(":", " ").split()}
    return case.variation.is_generated and any(words.issuperset(rule.split()) for rule in rules_of(operator).left_out)


class _Generator:
    def __init__(self, operator: type[Declaration], seed: Case, declared: Sequence[Case]) -> None:
        self._declared = declared
        self._operator = operator
        self._rules = rules_of(operator)
        self._framework = under_test()
        self._seed = seed.varied()
        self._implementation = operator.implementation_here()
        inputs: Mapping[str, Input] = bind(operator.inputs, seed.values)()
        self._inputs = {name: inputs[name] for name in named_inputs(self._implementation, inputs)}
        self._dtypes = [dtype for dtype in self._rules.dtypes if dtype in self._framework.dtypes]
        if all(spec.dtype for spec in self._inputs.values()):
            self._dtypes = []

    def cases(self) -> Iterator[Case]:
        shapes, layouts = list(self._shapes()), list(self._layouts())
        yield from (self._in_type(self._seed, dtype) for dtype in self._dtypes)
        yield from shapes
        yield from layouts
        # Each type has its own kernel for each way through memory, so the most used type gets those too.
        if self._framework.second_dtype in self._dtypes:
            other_axis = [case for case in shapes if case.shape == self._seed.shape and "axis" in case.parameters]
            for case in [*other_axis, *sorted(layouts, key=lambda case: case.layout != "channels_last")[:1]]:
                yield self._in_type(case, self._framework.second_dtype)
        yield from self._values()
        yield from self._spellings()
        yield from self._modes()

    def _in_type(self, case: Case, dtype: str) -> Case:
        # A 16-bit type has too few values to keep them distinct, and a maximum has no derivative at a tie.
        has_ties = dtype.endswith("float16") and any(spec.is_distinct for spec in self._inputs.values())
        return case.varied(dtype=dtype, is_forward_only=has_ties)

    def _shapes(self) -> Iterator[Case]:
        rule, seed = self._rules.shapes, self._seed
        if not seed.shape or list(seed.shape) != seed.dimensions:
            return
        yield from (rule if callable(rule) else listed(*rule))(seed)
        # An optional second shape means that the operands broadcast.
        if "other" in parameter_names(self._operator.inputs) and "other" not in seed.parameters:
            for other in ((1,), seed.shape[-1:], (*seed.shape[:-1], 1)) if self._framework.broadcasts else ():
                yield reshaped(seed, seed.shape, other=other)

    def _layouts(self) -> Iterator[Case]:
        largest = max((math.prod(spec.shape) for spec in self._inputs.values()), default=0)
        for layout in (one for one in self._rules.layouts if one in (*self._framework.layouts, "broadcast")):
            names = [name for name, spec in self._inputs.items() if self._can_lay_out(spec, layout)]
            large = [name for name in names if math.prod(self._inputs[name].shape) * _NEGLIGIBLE >= largest]
            together = [tuple(names)] if names and layout != "broadcast" else []
            # Operands that disagree about the order of their axes take other paths than those that agree.
            alone = [(name,) for name in large] if layout != "strided" else []
            for laid_out in [*together, *alone]:
                yield self._seed.varied(layout=layout, laid_out=laid_out)

    def _can_lay_out(self, spec: Input, layout: str) -> bool:
        pieces = spec.piece_shape(self._framework.name)
        dimensions = len(pieces) - 1 if pieces else len(spec.shape)
        if layout == "broadcast":
            return dimensions >= 2 and not (pieces or spec.is_distinct or self._operator.in_place)
        return dimensions in {"strided": (1, 2, 3, 4, 5), "transposed": (2, 3), "channels_last": (4, 5)}[layout]

    def _values(self) -> Iterator[Case]:
        spec = self._inputs.get("x")
        if spec is None or spec.dtype:
            return
        is_float = self._seed.dtype.startswith("float")
        for pattern in self._rules.values:
            if is_float or pattern not in ("nan", "subnormal"):
                yield self._seed.varied(pattern=pattern, is_forward_only=True)

    def _spellings(self) -> Iterator[Case]:
        if self._operator.in_place:
            return
        wanted = self._framework.usual_spellings if self._rules.spellings is None else self._rules.spellings
        spellings = other_spellings(self._implementation, wanted, self._framework)
        cases = {self._arguments_of(self._seed): self._seed}
        if is_operator_expression(self._implementation):
            # A parameter is then an operand, and one spelling may have a shortcut for its value that another lacks.
            for case in self._declared:
                cases.setdefault(self._arguments_of(case), case)
        for case in cases.values():
            yield from (case.varied(spelling=spelling, is_forward_only=True) for spelling in spellings)

    def _arguments_of(self, case: Case) -> str:
        return repr([case.parameters.get(name) for name in parameter_names(self._implementation)])

    def _modes(self) -> Iterator[Case]:
        modes = [mode for mode in self._rules.modes if mode in self._framework.modes]
        cases = [self._seed.varied(mode=mode, is_forward_only=mode == "inference") for mode in modes]
        yield from cases
        for case in [self._seed, *(case for case in cases if case.variation.mode == "compile")]:
            if (self._operator.plans or self._rules.plans or case.variation.mode == "compile") and case.shape:
                yield self._with_changing_shape(case)

    def _with_changing_shape(self, case: Case) -> Case:
        shape, axis = list(case.shape), self._rules.changing_axis
        longest = max(shape[axis], 4)
        steps = []
        for size in sorted({-(-longest * step // _SHAPES_IN_A_CYCLE) for step in range(1, _SHAPES_IN_A_CYCLE + 1)}):
            shape[axis] = size
            steps.append(reshaped(case, tuple(shape)))
        return case.varied(steps=tuple(steps), is_forward_only=True)
