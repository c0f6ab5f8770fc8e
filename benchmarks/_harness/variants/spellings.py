"""Runs an implementation spelt another way: as a function, a method, an operator, in place or with `out=`."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from ..._frameworks import Framework
from ..binding import Implementation, bind_implementation, parameter_names
from ..declare.aliases import only_function
from ..identity.syntax import definitions_of

# As `add(x, y, out=x)` or `x.add_(y)`, and as `x += y`.
IN_PLACE = ("in_place", "in_place operator")
_PYTHON_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class _Written(NamedTuple):
    """An implementation that is one call of a top-level function of the framework, however it is spelt."""

    function: str
    spelling: str
    # Given unless it is spelt as the function.
    operands: Sequence[ast.expr] = ()


def other_spellings(implementation: Implementation, wanted: Sequence[str], framework: type[Framework]) -> list[str]:
    """Those of `wanted` that the implementation has, besides its own. In place, an operator is one more."""
    if (written := _as_written(implementation, framework)) is None:
        return []
    every = [*wanted, *([IN_PLACE[1]] if "in_place" in wanted else [])]
    if written.operands and not framework.has_spelling(written.function, IN_PLACE[1]):
        # The result of a comparison or a reduction does not fit into its operand.
        every = [one for one in every if one not in IN_PLACE]
    return [one for one in every if one != written.spelling and framework.has_spelling(written.function, one)]


def is_operator_expression(implementation: Implementation) -> bool:
    written = _as_written(implementation, Framework)
    return written is not None and written.spelling == "operator"


def bind_spelling(
    implementation: Implementation,
    spelling: str,
    framework: Framework,
    parameters: Mapping[str, Any],
    inputs: Mapping[str, Any],
) -> Callable[[], Any]:
    written = _as_written(implementation, type(framework))
    assert written is not None
    name = written.function
    if written.operands:
        implementation = _calling_function(implementation, written)
    if spelling == "function":
        return bind_implementation(implementation, framework.api, parameters, inputs)
    if spelling == "out":
        buffer = bind_implementation(implementation, framework.api, parameters, inputs)()
        function: Callable[..., Any] = partial(getattr(framework.api, name), out=buffer)
    else:
        function = framework.spelled(name, spelling)
    # The implementation finds the other spelling under the function's own name.
    return bind_implementation(implementation, SimpleNamespace(**{name: function}), parameters, inputs)


def _as_written(implementation: Implementation, framework: type[Framework]) -> _Written | None:
    if path := only_function(implementation):
        return None if "." in path else _Written(path, "function")
    if not isinstance(implementation, FunctionType) or implementation.__closure__:
        return None
    definitions = definitions_of(implementation)
    match _only_expression(definitions[0]) if len(definitions) == 1 else None:
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _PYTHON_OPERATORS:
            written = _Written(framework.function_of(_PYTHON_OPERATORS[type(sign)]), "operator", [left, right])
        case ast.UnaryOp(sign, operand) if type(sign) in _PYTHON_OPERATORS:
            written = _Written(framework.function_of(_PYTHON_OPERATORS[type(sign)]), "operator", [operand])
        case ast.Call(ast.Attribute(array, name), others, []) if Framework.has_spelling(name, "method"):
            written = _Written(name, "method", [array, *others])
        case _:
            return None
    # An in-place spelling writes into its first operand, which the check expects to be the first input.
    is_on_first_input = ast.unparse(written.operands[0]) in parameter_names(implementation)[1:2]
    nodes = [node for operand in written.operands for node in ast.walk(operand)]
    is_one_step = not any(isinstance(node, ast.Call | ast.BinOp | ast.Compare) for node in nodes)
    return written if is_on_first_input and is_one_step else None


def _only_expression(definition: ast.FunctionDef | ast.Lambda) -> ast.expr | None:
    if isinstance(definition, ast.Lambda):
        return definition.body
    statements = definition.body[ast.get_docstring(definition) is not None :]
    return statements[0].value if statements and isinstance(statements[0], ast.Return) else None


def _calling_function(implementation: Any, written: _Written) -> Implementation:
    """`lambda api, x, n: api.power(x, n)`, for `lambda api, x, n: x**n`."""
    names, operands = parameter_names(implementation), ", ".join(map(ast.unparse, written.operands))
    function = eval(f"lambda {', '.join(names)}: {names[0]}.{written.function}({operands})", implementation.__globals__)
    function.__defaults__ = implementation.__defaults__
    return function
