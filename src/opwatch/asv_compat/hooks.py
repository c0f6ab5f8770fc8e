"""Patches that put opwatch's code behind asv's commands."""

import argparse
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from asv import environment, runner, util
from asv.benchmarks import Benchmarks
from asv.commands import Command, asv_profiling, compare, find, run
from asv.machine import Machine
from asv.plugins import github

# Takes asv's config and the parsed arguments, and returns an exit code.
StockCommand = Callable[[Any, argparse.Namespace], Any]


def wrap_commands(wrapper: Callable[[str, StockCommand, Any, argparse.Namespace], Any]) -> None:
    """Send every asv command to `wrapper`, which also gets the command's class name and asv's own implementation."""
    for command in util.iter_subclasses(Command):
        if "run_from_conf_args" in vars(command):
            command.run_from_conf_args = staticmethod(partial(wrapper, command.__name__, command.run_from_conf_args))


def replace_environments(get_environments: Callable[..., Any]) -> None:
    # The two commands import the function by its name.
    for module in (environment, compare, asv_profiling):
        module.get_environments = get_environments


def replace_machine(load_machine: Callable[..., Machine]) -> None:
    Machine.load = load_machine


def replace_discovery(discover: Callable[..., Benchmarks]) -> None:
    Benchmarks.discover = discover


def replace_runner(run_benchmarks: Callable[..., Any]) -> None:
    """Replace the function that measures one revision for `asv run` and `asv find`."""
    run.run_benchmarks = find.run_benchmarks = run_benchmarks


def filter_measured_commits(keep: Callable[[list[str]], list[str]]) -> None:
    """Change the commits that `asv run` finds in the stored results."""
    find_measured = run.get_existing_hashes
    run.get_existing_hashes = lambda results_dir: keep(find_measured(results_dir))


def after_each_benchmark(callback: Callable[[Any, str], None]) -> None:
    """Call back with the results and the benchmark's name, as soon as asv's runner has finished its last round."""
    log_result = runner.log_benchmark_result

    def call_back_and_log(results: Any, benchmark: dict[str, Any], **options: Any) -> None:
        callback(results, benchmark["name"])
        log_result(results, benchmark, **options)

    runner.log_benchmark_result = call_back_and_log


def commit_to_github_pages(stock: StockCommand, html_dir: str, args: argparse.Namespace) -> Any:
    """Run `asv gh-pages` on a site that is already published. By itself it would publish asv's pages over it."""
    github.Publish = SimpleNamespace(run=lambda conf: None)
    return stock(SimpleNamespace(html_dir=html_dir), args)
