"""What an operator's author writes. docs/operators.md describes each attribute."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .._frameworks import Framework, under_test
from .binding import Line
from .cases import Case
from .inputs import normal


class Declaration:
    name: ClassVar[str]
    implementation: ClassVar[str | None] = None
    cases: ClassVar[Sequence[Case]] = ()
    inputs: ClassVar[Any] = lambda shape: {"x": normal(shape)}
    reference: ClassVar[Any] = None
    gradient_reference: ClassVar[Any] = None

    torch: ClassVar[Any] = None
    chainer: ClassVar[Any] = None
    xp: ClassVar[Any] = None  # NumPy and CuPy, unless `numpy` or `cupy` says otherwise.

    differentiable: ClassVar[bool] = True
    keeps_layout: ClassVar[bool] = False
    spends_graph: ClassVar[Sequence[str]] = ()
    since: ClassVar[Mapping[str, int]] = {}
    plans: ClassVar[bool] = False
    libraries: ClassVar[Sequence[str]] = ()
    checked_with: ClassVar[Mapping[str, Any]] = {}
    imports: ClassVar[Sequence[str]] = ()
    memory_factor: ClassVar[int] = 16
    workspace: ClassVar[Any] = lambda: 0

    # Derived from the above, for the framework under test.
    cases_by_label: ClassVar[dict[str, Case]]
    versions: ClassVar[dict[str, str]]
    check_version: ClassVar[str]

    @classmethod
    def line_for(cls, framework: type[Framework]) -> Line | None:
        return getattr(cls, framework.name, cls.xp if framework.has_numpy_api else None)

    @classmethod
    def backward_line_for(cls, framework: type[Framework]) -> Line | None:
        return getattr(cls, f"{framework.name}_backward", None)

    @classmethod
    def has_pass(cls, direction: str, case: Case) -> bool:
        framework = under_test()
        can = framework.has_autograd or cls.backward_line_for(framework) is not None
        return direction == "forward" or (can and cls.differentiable and case.dtype.startswith("float"))
