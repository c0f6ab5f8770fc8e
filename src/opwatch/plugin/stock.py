"""Runs asv's own commands in a project with its own benchmarks, under a lock and without losing work."""

import argparse
import contextlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ..asv_compat import hooks
from ..asv_compat.results import replace_saving_of_benchmarks
from ..builds.histories import open_history
from ..project.project import Project
from ..results.access import writing_in_folders
from ..results.benchmark_list import save_asvs_list
from ..results.machines import machine_known_to_asv
from ..results.notes import SUFFIX
from ..results.recovery import recover
from ..results.revision import save_one_benchmark
from ..results.store import STANDARD
from ..system.files import replacing_folder
from .levels import READING_COMMANDS, show_levels
from .lost_revisions import lost_from_asvs_repository, pass_over_lost

# By the names of asv's command classes.
MEASURING_COMMANDS = ("Run", "Continuous", "Find", "Profile", "Setup")
WRITING_COMMANDS = (*MEASURING_COMMANDS, "Check", "Rm", "Publish", "GithubPages")


def run_stock(name: str, stock: hooks.StockCommand, conf: Any, args: argparse.Namespace) -> Any:
    env_dir, results_dir, html_dir = (Path(one).absolute() for one in (conf.env_dir, conf.results_dir, conf.html_dir))
    with writing_in_folders(env_dir, results_dir, html_dir) if name in WRITING_COMMANDS else contextlib.nullcontext():
        if name in MEASURING_COMMANDS and hasattr(args, "machine"):
            recover(results_dir)
            # At a terminal, asv asks the user to describe a new machine. Elsewhere it would fail.
            if not sys.stdout.isatty():
                machine_known_to_asv(args.machine)
        if name in ("Run", "Continuous", "Find") and not (vars(args).get("dry_run") or vars(args).get("skip_save")):
            save_after_each_benchmark(results_dir, args)
        if name in MEASURING_COMMANDS:
            replace_saving_of_benchmarks(partial(save_asvs_list, results_dir))
        if name == "Run":
            pass_over_lost(args, partial(lost_from_asvs_repository, conf))
        if name in READING_COMMANDS and any(results_dir.glob(f"*/{STANDARD}-*{SUFFIX}")):
            project = Project(conf)
            show_levels(name, project, open_history(project), args)
        if name != "Publish":
            return stock(conf, args)
        with replacing_folder(Path(args.html_dir or conf.html_dir).absolute()) as new_site:
            args.html_dir = str(new_site)
            return stock(conf, args)


def save_after_each_benchmark(results_dir: Path, args: argparse.Namespace) -> None:
    """asv itself saves only once for each commit, and keeps no value that it replaces."""

    def save(results: Any, name: str) -> None:
        if vars(args).get("set_commit_hash") or not results.env_name.startswith("existing"):
            save_one_benchmark(results, name, results_dir)

    hooks.after_each_benchmark(save)
