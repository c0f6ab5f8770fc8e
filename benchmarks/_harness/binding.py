"""Each function of a declaration receives the inputs and case parameters that it names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any


@dataclass(frozen=True)
class staged:
    """A line with untimed preparation: it runs once and returns the callable to time."""

    prepare: Callable[..., Callable[[], Any]]


Line = Callable[..., Any] | staged


def wanted_names(line: Line, skip: int = 0) -> tuple[str, ...]:
    code = (line.prepare if isinstance(line, staged) else line).__code__
    return code.co_varnames[skip : code.co_argcount]


def bind(line: Line, values: Mapping[str, Any], *leading: Any) -> Callable[[], Any]:
    """Positional arguments, because keywords would add their cost to every timed call."""
    function = line.prepare if isinstance(line, staged) else line
    names = wanted_names(line, skip=len(leading))
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    known = {**defaults, **values}
    for name in names:
        if name not in known:
            raise ValueError(f"'{name}' is neither an input nor a case parameter ({', '.join(known)})")
    call = partial(function, *leading, *(known[name] for name in names))
    return call() if isinstance(line, staged) else call
