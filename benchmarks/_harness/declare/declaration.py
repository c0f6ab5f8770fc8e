"""The attributes that declare an operator. docs/reference/operators.md describes each of them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ..._contract.facts import Pass
from ..._frameworks import Framework, under_test
from ..binding import Implementation, bind
from .cases import Case
from .inputs import normal

PASSES = tuple(direction.value for direction in Pass)


class Declaration:
    name: ClassVar[str]
    aliases: ClassVar[Sequence[str] | None] = None
    implementation: ClassVar[str | None] = None
    cases: ClassVar[Sequence[Case]] = ()
    inputs: ClassVar[Any] = lambda shape: {"x": normal(shape)}
    reference: ClassVar[Any] = None
    gradient_reference: ClassVar[Any] = None
    checked_through: ClassVar[Any] = None

    # Implementations: one attribute for each framework, named as its adapter is.
    torch: ClassVar[Any] = None
    chainer: ClassVar[Any] = None
    xp: ClassVar[Any] = None  # For any framework with NumPy's API that has no attribute of its own.

    differentiable: ClassVar[bool] = True
    keeps_layout: ClassVar[bool] = False
    copies: ClassVar[bool] = False
    output_dtypes: ClassVar[Sequence[str] | Mapping[str, Sequence[str]]] = ()
    in_place: ClassVar[Sequence[str]] = ()
    spends_graph: ClassVar[Sequence[str]] = ()
    since: ClassVar[Mapping[str, int | str]] = {}
    plans: ClassVar[bool] = False
    normalizes: ClassVar[bool] = False
    libraries: ClassVar[Sequence[str]] = ()
    lacks_cudnn: ClassVar[Mapping[str, Any]] = {}
    checked_with: ClassVar[Mapping[str, Any]] = {}
    imports: ClassVar[Sequence[str]] = ()
    memory_factor: ClassVar[int] = 16
    workspace: ClassVar[Any] = lambda: 0
    large_case: ClassVar[Case | bool] = False
    flops: ClassVar[Any] = None
    variants: ClassVar[Any]  # One of variant_rules.py.

    # The frameworks in which a user's implementation has only its parent's code.
    inherits_in: ClassVar[frozenset[str]] = frozenset()
    # `Operator` computes these for the framework under test.
    cases_by_label: ClassVar[dict[str, Case]]
    variants_by_label: ClassVar[dict[str, Case]]
    versions: ClassVar[dict[str, str]]
    former_versions: ClassVar[dict[str, str]]
    check_version: ClassVar[str]
    variant_check_version: ClassVar[str]

    @classmethod
    def implementation_for(cls, framework: type[Framework]) -> Implementation | None:
        if framework.name in cls.inherits_in:
            return None
        return getattr(cls, framework.name, cls.xp if framework.has_numpy_api else None)

    @classmethod
    def implementation_here(cls) -> Implementation:
        """The implementation for the framework under test, which must have one."""
        implementation = cls.implementation_for(under_test())
        assert implementation is not None
        return implementation

    @classmethod
    def check_version_for(cls, case: Case) -> str:
        return cls.variant_check_version if case.variation.is_generated else cls.check_version

    @classmethod
    def all_cases(cls) -> list[Case]:
        """Declared and generated, in an order that is the same in every process."""
        generated = cls.variants_by_label.values()
        steps = [step for case in generated for step in case.variation.steps]
        return [*cls.cases_by_label.values(), *generated, *steps]

    @classmethod
    def backward_implementation_for(cls, framework: type[Framework]) -> Implementation | None:
        """A hand-written backward pass, such as `cupy_backward`."""
        return getattr(cls, f"{framework.name}_backward", None)

    @classmethod
    def declared_dtypes(cls) -> Sequence[str]:
        """The `output_dtypes` for the framework under test."""
        declared = cls.output_dtypes
        return declared.get(under_test().name, ()) if isinstance(declared, Mapping) else declared

    @classmethod
    def turns_off_nothing(cls, case: Case) -> bool:
        """Whether the case turns cuDNN off where the framework under test would not have used it."""
        lacks = case.library_off == "cudnn" and cls.lacks_cudnn.get(under_test().name, False)
        return bool(bind(lacks, case.values)() if callable(lacks) else lacks)

    @classmethod
    def has_pass(cls, direction: str, case: Case) -> bool:
        framework = under_test()
        has_backward = framework.has_autograd or cls.backward_implementation_for(framework) is not None
        is_differentiable = cls.differentiable and not cls.in_place and not case.variation.is_forward_only
        return direction == "forward" or (has_backward and is_differentiable and "float" in case.dtype)


def timed_parts(operator: type[Declaration], direction: str) -> list[Any]:
    """What decides the time of a pass on the framework under test. An edit to any of it ends the pass's series."""
    framework = under_test()
    return [
        operator.inputs,
        operator.implementation_for(framework),
        operator.differentiable,
        framework.name in operator.spends_graph,
        *([operator.backward_implementation_for(framework)] if direction == "backward" else []),
        *([operator.in_place] if operator.in_place else []),
    ]


def checked_parts(operator: type[Declaration]) -> list[Any]:
    """What decides whether an answer is right. After an edit to any of it, builds are checked again."""
    return [
        operator.reference,
        operator.gradient_reference,
        operator.checked_with,
        operator.keeps_layout,
        operator.copies,
        operator.declared_dtypes(),
        *([operator.checked_through] if operator.checked_through else []),
    ]
