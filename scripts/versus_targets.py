"""Measures the figures of docs/figures.md for `opwatch.versus`. It needs PyTorch."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import click

import opwatch

GRID: dict[str, list[Any]] = {"shape": [(8, 1024), (256, 1024), (2048, 1024)], "dtype": ["float32", "bfloat16"]}
_EPS = 1e-6


def _own(x: Any, weight: Any) -> Any:
    import torch

    return torch.nn.functional.rms_norm(x, weight.shape, weight, _EPS)


def _by_mean(x: Any, weight: Any) -> Any:
    return x * (x.square().mean(-1, keepdim=True) + _EPS).rsqrt() * weight


def _by_norm(x: Any, weight: Any) -> Any:
    return x * (x.norm(dim=-1, keepdim=True).square() / x.shape[-1] + _EPS).rsqrt() * weight


def _exact(x: Any, weight: Any) -> Any:
    return _by_mean(x.double(), weight.double())


def _inputs(shape: tuple[int, int], dtype: str) -> tuple[Any, Any]:
    import torch

    kind = getattr(torch, dtype)
    return torch.randn(shape, dtype=kind), torch.rand(shape[-1], dtype=kind) + 0.5


_IMPLEMENTATIONS = {"torch": _own, "mean": _by_mean, "norm": _by_norm}


def _with_opwatch() -> tuple[float, list[dict[str, Any]]]:
    """The wait includes what opwatch imports on its first call."""
    import torch  # noqa: F401

    started = time.perf_counter()
    rows = opwatch.versus(_IMPLEMENTATIONS, _inputs, GRID, _exact, quiet=True).rows
    return time.perf_counter() - started, rows


def _with_blocked_autorange() -> float:
    import torch
    from torch.utils.benchmark import Timer

    started = time.perf_counter()
    for arguments in (_inputs(shape, dtype) for shape in GRID["shape"] for dtype in GRID["dtype"]):
        for function in _IMPLEMENTATIONS.values():
            names = {"function": function, "arguments": arguments}
            timer = Timer("function(*arguments)", globals=names, num_threads=torch.get_num_threads())
            timer.blocked_autorange(min_run_time=0.5)
    return time.perf_counter() - started


def _tables_of_identical(count: int) -> list[list[dict[str, Any]]]:
    copies = {name: lambda x, weight: _by_mean(x, weight) for name in "abc"}
    return [opwatch.versus(copies, _inputs, GRID, _exact, quiet=True).rows for _ in range(count)]


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@click.group()
def main() -> None:
    """Three implementations of RMSNorm, at six points of a grid."""


@main.command()
@click.option("--runs", default=10, show_default=True)
def speed(runs: int) -> None:
    """The wait beside torch.utils.benchmark's, the widest interval, and how far new processes agree."""
    tables = []
    for _ in range(runs):
        (seconds, rows), theirs = _in_new_process(_with_opwatch), _in_new_process(_with_blocked_autorange)
        if unmeasured := [row for row in rows if row["status"] != "measured"]:
            raise click.ClickException(f"A row has no time: {unmeasured[0]}")
        tables.append([row for row in rows if row["against"]])
        widest = max(row["interval"][1] / row["ratio"] - 1 for row in rows)
        click.echo(f"{seconds:.1f} s against {theirs:.1f} s; the widest interval reaches {widest:.1%}")
    for alike in zip(*tables, strict=True):
        ratios, name = [row["ratio"] for row in alike], [alike[0][key] for key in (*GRID, "implementation")]
        held = sum(row["interval"][0] <= statistics.median(ratios) <= row["interval"][1] for row in alike)
        click.echo(f"{name}: {min(ratios):.3f} to {max(ratios):.3f}; {held} of {runs} intervals hold their median")


@main.command()
@click.option("--processes", default=10, show_default=True)
@click.option("--tables", default=10, show_default=True, help="In each process.")
def identical(processes: int, tables: int) -> None:
    """How often three copies of one function are called different."""
    made = [rows for _ in range(processes) for rows in _in_new_process(_tables_of_identical, tables)]
    counts = {
        "a row without a time": lambda row: row["status"] != "measured",
        "a verdict of slower or faster": lambda row: row["verdict"] in ("slower", "faster"),
        "an interval that leaves out 1": lambda row: (
            row["interval"] and not row["interval"][0] <= 1 <= row["interval"][1]
        ),
        "an unsure row": lambda row: row["verdict"] == "unsure",
    }
    for name, is_so in counts.items():
        click.echo(f"{sum(any(map(is_so, rows)) for rows in made)} of {len(made)} tables have {name}")


if __name__ == "__main__":
    main()
