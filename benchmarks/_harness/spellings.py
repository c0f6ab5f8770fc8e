"""Runs an implementation with its function spelt another way: as a method, an operator, in place or with `out=`."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from .._frameworks import Framework
from .aliases import only_function
from .binding import Implementation, bind_implementation


def function_name(implementation: Implementation) -> str | None:
    """The top-level function of the framework that the implementation consists of, if there is one."""
    path = only_function(implementation)
    return None if path is None or "." in path else path


def bind_spelling(
    implementation: Implementation,
    spelling: str,
    framework: Framework,
    parameters: Mapping[str, Any],
    inputs: Mapping[str, Any],
) -> Callable[[], Any]:
    name = function_name(implementation)
    assert name is not None
    if spelling == "out":
        buffer = bind_implementation(implementation, framework.api, parameters, inputs)()
        function: Callable[..., Any] = partial(getattr(framework.api, name), out=buffer)
    else:
        function = framework.spelled(name, spelling)
    # The implementation finds the other spelling under the function's own name.
    return bind_implementation(implementation, SimpleNamespace(**{name: function}), parameters, inputs)
