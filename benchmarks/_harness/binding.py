"""Each function of a declaration receives the inputs and case parameters that it names."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any


@dataclass(frozen=True)
class staged:
    """A line with untimed preparation: it runs once and returns the callable to time."""

    prepare: Callable[..., Callable[[], Any]]


# A string names a function of the framework, which then receives all inputs in their order.
Line = Callable[..., Any] | staged | str


def named_inputs(line: Line, inputs: Iterable[str]) -> list[str]:
    return list(inputs) if isinstance(line, str) else [name for name in _parameters(line) if name in inputs]


def bind(function: Callable[..., Any], values: Mapping[str, Any], *leading: Any) -> Callable[[], Any]:
    """Positional arguments, because keywords would add their cost to every timed call."""
    names = _parameters(function)[len(leading) :]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    known = {**defaults, **values}
    for name in names:
        if name not in known:
            raise ValueError(f"'{name}' is neither an input nor a case parameter ({', '.join(known)})")
    return partial(function, *leading, *(known[name] for name in names))


def bind_line(line: Line, api: Any, parameters: Mapping[str, Any], inputs: Mapping[str, Any]) -> Callable[[], Any]:
    if isinstance(line, str):
        return partial(attrgetter(line)(api), *inputs.values())
    if isinstance(line, staged):
        return bind(line.prepare, {**parameters, **inputs}, api)()
    return bind(line, {**parameters, **inputs}, api)


def _parameters(line: Callable[..., Any] | staged) -> tuple[str, ...]:
    code = (line.prepare if isinstance(line, staged) else line).__code__
    return code.co_varnames[: code.co_argcount]
