"""`opwatch.versus`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

from ..model.table import Row, TableReport
from ..report.table import as_html, row_line
from ..system.errors import OpwatchError, require_linux
from ..tables.in_process.grid import Amount, Extras, rows_over
from ..tables.in_process.subjects import Function, of_callables, of_operator, points_of
from .table import ROW_KEYS, Table


def versus(
    implementations: Mapping[str, Function] | Sequence[Function],
    inputs: Function | str,
    grid: Mapping[str, Iterable[Any]] | None = None,
    reference: Function | None = None,
    *,
    prepare: Mapping[str, Function] | None = None,
    tolerance: float | None = None,
    backward: bool = False,
    memory: bool = False,
    bytes: Amount = False,
    flops: Amount = False,
    framework: str | None = None,
    factor: float = 1.03,
    time_budget: float | None = None,
    quiet: bool = False,
) -> Table:
    """Check several implementations at each point of a grid, and time them side by side in this process.

    Args:
        implementations: plain callables, by name. The first is the baseline.
        inputs: takes the grid's keys, and returns the positional arguments. Or the name of an operator of the
            catalogue, which then gives the inputs, the reference and the baseline.
        grid: a list of values for each key. Every combination is a point.
        reference: gives the right result for the same arguments. Without it, each must agree with the first.
        prepare: for some names, a function that turns the arguments into that implementation's own. It is not timed.
        tolerance: the relative error allowed, in place of the catalogue's for the inputs' type.
        backward: whether to check and time the backward pass too.
        memory: whether to find the peak memory of a call.
        bytes, flops: what one call does, for rates: a number, a function of the grid's keys, or True to have the
            arguments and results counted, or an operator's own count taken.
        framework: whose arrays an operator's inputs are. By default, the one that the implementations use.
        factor: the smallest ratio that counts as slower or faster.
        time_budget: the most seconds to spend on timing. What is undecided by then is `unsure`.
        quiet: if set, rows are not shown as they become known.
    """
    require_linux()
    named = _by_name(implementations)
    points = points_of(grid or {}, reserved=ROW_KEYS)
    for name, value, least in (("factor", factor, 1), ("time_budget", time_budget, 0)):
        if value is not None and not (isinstance(value, Real) and least < value < float("inf")):
            raise OpwatchError(f"`{name}` must be a number above {least}, not {value!r}.")
    if isinstance(inputs, str):
        if reference or prepare or tolerance is not None:
            raise OpwatchError("An operator has its own reference, inputs and tolerance. For others, pass `inputs`.")
        subject = of_operator(named, inputs, points, framework, backward)
    elif framework or flops is True:
        raise OpwatchError("`framework` and `flops=True` need an operator's name in place of `inputs`.")
    else:
        subject = of_callables(named, inputs, points, reference, prepare or {}, tolerance)
    extras = Extras(backward, memory, bytes, flops)
    with _showing_rows(quiet) as show:
        return Table(rows_over(subject, extras, factor, time_budget, show))


def _by_name(implementations: Any) -> dict[str, Function]:
    if callable(implementations):
        implementations = [implementations]
    if isinstance(implementations, Mapping):
        pairs = list(implementations.items())
    else:
        pairs = [(getattr(one, "__name__", type(one).__name__), one) for one in implementations]
    named = {str(name): function for name, function in pairs}
    if not named or len(named) < len(pairs):
        raise OpwatchError('Give each implementation a name of its own, as in {"mine": f, "theirs": g}.')
    for name, function in named.items():
        if not callable(function):
            raise OpwatchError(f"'{name}' is a {type(function).__name__}. Pass the function, and not its result.")
    return named


@contextmanager
def _showing_rows(quiet: bool) -> Iterator[Callable[[Row], None]]:
    """A notebook gets a table that grows, and that makes way for the result. Elsewhere each row is a line."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if quiet or not hasattr(shell, "kernel"):
        yield lambda row: None if quiet else print(row_line(row), file=sys.stderr, flush=True)
        return
    rows: list[Row] = []
    handle = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=os.urandom(8).hex())

    def show(row: Row) -> None:
        rows.append(row)
        handle.update({"text/html": as_html(TableReport("", (), rows), is_page=False)}, raw=True)

    yield show
    # After an interrupt, the rows stay.
    handle.update({"text/plain": ""}, raw=True)
