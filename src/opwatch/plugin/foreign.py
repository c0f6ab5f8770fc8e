"""asv's commands in a project with benchmarks of its own. They measure as ever, and lose nothing."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any

from asv import runner

from ..lock import exclusive
from ..machine import asvs_own
from ..recovery import recover
from ..store import save_benchmark
from .publish import built_aside

MEASURING = ("Run", "Continuous", "Find", "Profile", "Setup")
NEED_THE_LOCK = (*MEASURING, "Check", "Rm", "Publish", "GithubPages")


def run_guarded(name: str, stock: Any, conf: Any, args: argparse.Namespace) -> Any:
    results_dir = Path(conf.results_dir).absolute()
    with exclusive(Path(conf.env_dir).absolute(), results_dir) if name in NEED_THE_LOCK else contextlib.nullcontext():
        if name in MEASURING and hasattr(args, "machine"):
            recover(results_dir)
            # At a terminal, asv asks for the machine's description.
            if not sys.stdout.isatty():
                asvs_own(args.machine)
        if name == "Run" and not args.dry_run:
            _save_after_each_benchmark(results_dir, args)
        if name != "Publish":
            return stock(conf, args)
        with built_aside(Path(args.html_dir or conf.html_dir).absolute()) as fresh:
            args.html_dir = str(fresh)
            return stock(conf, args)


def _save_after_each_benchmark(results_dir: Path, args: argparse.Namespace) -> None:
    """asv saves once for each commit. It shows a benchmark as soon as that has had its last round."""
    show = runner.log_benchmark_result

    def save_and_show(results: Any, benchmark: dict[str, Any], **options: Any) -> None:
        if args.set_commit_hash or not results.env_name.startswith("existing"):
            save_benchmark(results, benchmark["name"], results_dir)
        show(results, benchmark, **options)

    runner.log_benchmark_result = save_and_show
