"""Makes a plain function one more implementation of an operator."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._frameworks import under_test
from ..binding import bind, parameter_names, staged
from ..identity.digests import Digested
from .aliases import aliases_of
from .declaration import Declaration


@dataclass(frozen=True)
class _ByPosition(Digested):
    """The untimed stage: it gives the function its arguments by position, so their names are its own affair."""

    load: Callable[[], Callable[..., Any]]
    argument_names: tuple[str, ...]
    # Nobody can tell whether the function was edited, so a passed check counts for one run.
    run: str
    __defaults__ = None

    def __call__(self, api: Any, *arguments: Any) -> Callable[[], Any]:
        return partial(self.load(), *arguments)

    def digested(self) -> list[Any]:
        return [self.run]


def inputs_of(operator: type[Declaration]) -> tuple[str, ...]:
    """A mistake in `inputs` fails the cases, and not the file that holds them."""
    with suppress(Exception):
        return tuple(bind(operator.inputs, operator.cases[0].values)())
    return ()


def arguments_of(operator: type[Declaration]) -> tuple[str, ...]:
    """What the framework's own implementation takes, or without one the reference. A kernel gets the same."""
    own = operator.implementation_for(under_test())
    inputs = inputs_of(operator)
    names = parameter_names(operator.reference) if own is None else parameter_names(own)[1:]
    given = {*inputs, *(name for case in operator.cases for name in case.values)}
    return tuple(name for name in names if name in given) or inputs


def with_kernel(
    operator: type[Declaration],
    class_path: str,
    label: str,
    load: Callable[[], Callable[..., Any]],
    run: str,
    **members: Any,
) -> type[Declaration]:
    """`load` gives the function. `class_path` is the module and name of the new class."""
    framework, (module, _, name) = under_test().name, class_path.rpartition(".")
    own = {
        "__module__": module,
        "name": operator.name,
        "aliases": aliases_of(operator),
        "implementation": label,
        framework: staged(_ByPosition(load, ("api", *arguments_of(operator)), f"{run} {class_path}")),
        f"{framework}_backward": None,
    }
    return type(name, (operator,), own | members)
