"""Runs asv's own commands in a project with its own benchmarks, under a lock and without losing work."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any

from ..asv_compat import hooks
from ..results.machines import machine_known_to_asv
from ..results.recovery import recover
from ..results.revision import save_one_benchmark
from ..system.files import replacing_folder
from ..system.lock import exclusive

# By the names of asv's command classes.
MEASURING_COMMANDS = ("Run", "Continuous", "Find", "Profile", "Setup")
WRITING_COMMANDS = (*MEASURING_COMMANDS, "Check", "Rm", "Publish", "GithubPages")


def run_stock(name: str, stock: hooks.StockCommand, conf: Any, args: argparse.Namespace) -> Any:
    env_dir, results_dir = Path(conf.env_dir).absolute(), Path(conf.results_dir).absolute()
    with exclusive(env_dir, results_dir) if name in WRITING_COMMANDS else contextlib.nullcontext():
        if name in MEASURING_COMMANDS and hasattr(args, "machine"):
            recover(results_dir)
            # At a terminal, asv asks the user to describe a new machine. Elsewhere it would fail.
            if not sys.stdout.isatty():
                machine_known_to_asv(args.machine)
        if name == "Run" and not args.dry_run:
            _save_after_each_benchmark(results_dir, args)
        if name != "Publish":
            return stock(conf, args)
        with replacing_folder(Path(args.html_dir or conf.html_dir).absolute()) as new_site:
            args.html_dir = str(new_site)
            return stock(conf, args)


def _save_after_each_benchmark(results_dir: Path, args: argparse.Namespace) -> None:
    """asv itself saves only once for each commit."""

    def save(results: Any, name: str) -> None:
        if args.set_commit_hash or not results.env_name.startswith("existing"):
            save_one_benchmark(results, name, results_dir)

    hooks.after_each_benchmark(save)
