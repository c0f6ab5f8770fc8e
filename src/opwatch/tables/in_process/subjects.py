"""What `opwatch.versus` is asked to time: a user's own inputs, or those of an operator of the catalogue."""

import importlib.util
import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from numbers import Integral, Real
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...contract.facts import Device
from ...contract.sweep import GridPoint
from ...model.grid import MAX_POINTS, Grid
from ...project.frameworks import FRAMEWORKS, framework_named, topmost_framework
from ...project.scratch import catalogue_folder
from ...system.errors import OpwatchError
from ...system.text import did_you_mean
from ..declarations import declarations_for_kernels, listed_for_grid
from .catalogue import guest_module

if TYPE_CHECKING:
    from benchmarks._callables.checked import Point

Function = Callable[..., Any]
Values = Mapping[str, Any]
_OPERATOR_AXES = ("shape", "dtype", "layout", "device")


@dataclass(frozen=True)
class Subject:
    title: str
    facts: Sequence[tuple[str, str]]
    # Of the implementations, the baseline first.
    names: Sequence[str]
    # Each point's values, with what makes its inputs.
    points: Sequence[tuple[Values, Callable[[], AbstractContextManager["Point"]]]]


def points_of(grid: Mapping[str, Iterable[Any]], reserved: Collection[str]) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise OpwatchError('`grid` must have a list of values for each key, as in {"n": [1000, 2000]}.')
    axes = {}
    for name, values in grid.items():
        if not isinstance(name, str) or name in reserved:
            raise OpwatchError(f"The grid can't have the key {name!r}, since rows use {', '.join(reserved)}.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise OpwatchError(f"The grid's '{name}' must be a list of values, such as [{values!r}].")
        axes[name] = list(islice(values, MAX_POINTS + 1))
        if not axes[name]:
            raise OpwatchError(f"The grid's '{name}' has no value.")
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise OpwatchError(f"The grid has more than {MAX_POINTS} points. Split it into several.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def of_callables(
    implementations: Mapping[str, Function],
    inputs: Function,
    points: Sequence[Values],
    reference: Function | None,
    prepare: Mapping[str, Function],
    tolerance: float | None,
) -> Subject:
    if not callable(inputs):
        raise OpwatchError("`inputs` must be a function that returns the arguments, such as `lambda: (x, weight)`.")
    if reference is not None and not callable(reference):
        raise OpwatchError("`reference` must be a function of the same arguments as the implementations.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise OpwatchError(f"`tolerance` is a relative error, from 0 to below 1, and not {tolerance!r}.")
    for name in prepare:
        if name not in implementations:
            raise OpwatchError(
                f"`prepare` has '{name}', which is no implementation.{did_you_mean(name, implementations)}"
            )
    _require_to_take(inputs, points[0])
    plain = guest_module("_callables.plain")

    def opener(point: Values) -> Callable[[], AbstractContextManager["Point"]]:
        return lambda: nullcontext(plain.PlainPoint(inputs(**point), implementations, prepare, reference, tolerance))

    checked = "against the reference" if reference else "against the first that runs"
    if reference is None and len(implementations) == 1:
        checked = "only for repeating its result, since there is no reference"
    checked += f", to a tolerance of {tolerance:g}" if tolerance is not None else ""
    return Subject("", [("checked", checked)], list(implementations), [(point, opener(point)) for point in points])


def _require_to_take(inputs: Function, point: Values) -> None:
    try:
        inspect.signature(inputs).bind(**point)
    except TypeError as error:
        raise OpwatchError(f"`inputs` must take the grid's keys ({', '.join(point) or 'none'}): {error}.") from None
    except ValueError:
        pass  # A compiled function may have no signature.


def of_operator(
    kernels: Mapping[str, Function], name: str, points: Sequence[Values], framework: str | None, has_backward: bool
) -> Subject:
    framework = framework_named(framework).name if framework else _framework_of(kernels.values())
    if not importlib.util.find_spec(framework):
        raise OpwatchError(f"{framework} is not installed here.")
    if framework in kernels:
        raise OpwatchError(f"'{framework}' is the name of the framework's own row. Give yours another.")
    asked = [_grid_point(point) for point in points]
    grid = Grid([tuple(one.shape) for one in asked[:1] if one.shape], settings=dict.fromkeys(asked[0].settings, ()))
    declaration = declarations_for_kernels(partial(listed_for_grid, catalogue_folder()), framework, name, grid)[0]
    operator = guest_module("_callables.declared", framework).DeclaredOperator(declaration, kernels, has_backward)

    def with_opener(point: Values, wanted: GridPoint) -> tuple[Values, Callable[[], AbstractContextManager["Point"]]]:
        try:
            case, device = (
                operator.case_at(wanted),
                Device(point.get("device", "cuda" if framework == "cupy" else "cpu")),
            )
        except ValueError as error:
            raise OpwatchError(f"{error}.") from None
        declared = {"shape": case.shape, "dtype": case.dtype, **case.parameters}
        values = {**point, **{axis: value for axis, value in declared.items() if axis not in point}}
        return values, lambda: operator.at(case, str(device))

    facts = [("arguments", ", ".join(operator.arguments)), ("checked", "against the catalogue's float64 reference")]
    title = f"{operator.name} in {framework}"
    return Subject(title, facts, list(operator.classes), list(map(with_opener, points, asked)))


def _grid_point(point: Values) -> GridPoint:
    shape, dtype = point.get("shape"), point.get("dtype")
    sizes = list(shape) if isinstance(shape, tuple | list) else []
    if shape is not None and not (sizes and all(isinstance(size, Integral) and int(size) > 0 for size in sizes)):
        raise OpwatchError(f"{shape!r} is not a shape. The grid takes a list of them, such as [(8, 512), (64, 512)].")
    return GridPoint(
        shape=list(map(int, sizes)) or None,
        dtype=None if dtype is None else str(getattr(dtype, "__name__", dtype)).removeprefix("torch."),
        layout=point.get("layout"),
        mode=None,
        settings={name: value for name, value in point.items() if name not in _OPERATOR_AXES},
    )


def _framework_of(kernels: Iterable[Function]) -> str:
    """The one that their code names, or else one that is imported."""
    packages = set()
    for kernel in kernels:
        function = inspect.unwrap(getattr(kernel, "func", kernel))
        names = inspect.getclosurevars(function) if inspect.isfunction(function) else None
        for one in [kernel, *([*names.globals.values(), *names.nonlocals.values()] if names else ())]:
            owner = one.__name__ if isinstance(one, ModuleType) else getattr(one, "__module__", None)
            packages.add(str(owner).partition(".")[0])
    return topmost_framework(packages) or topmost_framework(sys.modules.keys() & FRAMEWORKS.keys()) or "numpy"
