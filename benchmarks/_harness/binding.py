"""Binds a declaration's functions to inputs and case parameters, by the names of their arguments."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any


@dataclass(frozen=True)
class staged:
    """An implementation with untimed preparation: `prepare` runs once and returns the function to time."""

    prepare: Callable[..., Callable[[], Any]]


class UnknownArgument(ValueError):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        super().__init__(f"'{name}' is neither an input nor a case parameter ({', '.join(known)})")
        self.name = name


# A string names a function of the framework, which receives all inputs in order.
Implementation = Callable[..., Any] | staged | str


def named_inputs(implementation: Implementation, inputs: Iterable[str]) -> list[str]:
    """The inputs that the implementation takes."""
    if isinstance(implementation, str):
        return list(inputs)
    return [name for name in _argument_names(implementation) if name in inputs]


def parameter_names(function: Implementation) -> tuple[str, ...]:
    return () if isinstance(function, str) else _argument_names(function)


def bind(function: Callable[..., Any], values: Mapping[str, Any], *leading: Any) -> Callable[[], Any]:
    """Return `function` with `leading` as its first arguments, and the rest looked up by name in `values`.

    All are passed by position, because keywords would add to the time of every call.
    """
    names = _argument_names(function)[len(leading) :]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    known = {**defaults, **values}
    for name in names:
        if name not in known:
            raise UnknownArgument(name, known)
    return partial(function, *leading, *(known[name] for name in names))


def bind_implementation(
    implementation: Implementation, api: Any, parameters: Mapping[str, Any], inputs: Mapping[str, Any]
) -> Callable[[], Any]:
    """Return a function without arguments that runs the implementation on `api`, the framework's module."""
    if isinstance(implementation, str):
        return partial(attrgetter(implementation)(api), *inputs.values())
    if isinstance(implementation, staged):
        return bind(implementation.prepare, {**parameters, **inputs}, api)()
    return bind(implementation, {**parameters, **inputs}, api)


def _argument_names(function: Callable[..., Any] | staged) -> tuple[str, ...]:
    plain: Any = function.prepare if isinstance(function, staged) else function
    return getattr(plain, "argument_names", None) or plain.__code__.co_varnames[: plain.__code__.co_argcount]
