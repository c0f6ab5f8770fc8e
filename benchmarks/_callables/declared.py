"""Checks plain callables as implementations of one of the catalogue's operators, with the catalogue's own check."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from .._contract.sweep import GridPoint
from .._frameworks import under_test
from .._harness.asv.effort import bytes_moved, flops
from .._harness.asv.prepared import PreparedCase
from .._harness.check.tolerances import WrongAnswer
from .._harness.declare.kernels import arguments_of, with_kernel
from .._harness.suite import SUITE
from .._harness.variants.grid import case_at
from .._unmeasurable import CannotMeasure
from .checked import CheckedCall

PreparedCase.is_checked_by_runner = True


class DeclaredOperator:
    """The callables beside the framework's own implementation, which has the framework's name if there is one."""

    def __init__(self, declaration: str, kernels: Mapping[str, Callable[..., Any]], has_backward: bool) -> None:
        module, _, name = declaration.rpartition(".")
        operator, framework = getattr(import_module(f"{SUITE}.{module}"), name), under_test()
        self.name: str = operator.name
        self.arguments = arguments_of(operator)
        # Without a backward pass no input asks for a gradient, which many kernels would refuse.
        members = {"differentiable": operator.differentiable and has_backward}
        self.classes: dict[str, Any] = {}
        if operator.implementation_for(framework) is not None:
            kept = {"__module__": __name__, "name": operator.name, "implementation": operator.implementation}
            self.classes[framework.name] = type(name, (operator,), kept | members)
        for label, kernel in kernels.items():
            load = partial(lambda function: function, kernel)
            self.classes[label] = with_kernel(operator, f"{__name__}.Kernel", label, load, "", **members)

    def case_at(self, point: GridPoint) -> Any:
        """Raises ValueError if the operator can't take it."""
        return case_at(next(iter(self.classes.values())), point)

    @contextmanager
    def at(self, case: Any, device: str) -> Iterator["DeclaredPoint"]:
        with ExitStack() as stack:
            if device == "cuda" and under_test().name == "torch":
                # As in every case of the catalogue: TF32 would fail the check of float32.
                backends = sys.modules["torch"].backends
                for owner in (backends.cudnn, backends.cuda.matmul):
                    stack.callback(setattr, owner, "allow_tf32", owner.allow_tf32)
                    owner.allow_tf32 = False
            yield DeclaredPoint(self.classes, case, device)


class DeclaredPoint:
    def __init__(self, classes: Mapping[str, Any], case: Any, device: str) -> None:
        self._classes, self._case, self._device = classes, case, device
        self._prepared: dict[str, PreparedCase] = {}
        # Each is checked on arrays of its own, and all are timed on these.
        self._shared: dict[str, Any] = {}

    def checked(self, name: str, direction: str) -> CheckedCall:
        operator = self._classes[name]
        if not operator.has_pass(direction, self._case):
            raise CannotMeasure(f"{operator.name} has no backward pass here")
        if name not in self._prepared:
            self._prepared[name] = PreparedCase(operator, self._case, self._device)
        case = self._prepared[name]
        case.warm_up(direction)
        timed = case.workload.on_shared_arguments(self._shared)

        def require_inputs_unchanged() -> None:
            try:
                timed.arguments.require_unchanged(direction, timed.overwritten)
            except WrongAnswer:
                timed.arguments.fill(timed.arrays, tuple(timed.arguments.placed))
                raise

        def require_still_right() -> None:
            case.warm_up(direction)
            case.check_after_timing()

        return CheckedCall(
            getattr(timed, direction),
            case.framework,
            bytes_moved(case, direction),
            require_inputs_unchanged,
            require_still_right,
            restore=timed.restorer() if timed.overwritten else None,
            flops=flops(case, direction),
        )
