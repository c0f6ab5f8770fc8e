"""asv's commands in a project with benchmarks of its own. They measure as ever, and lose nothing."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any

from ..lock import exclusive
from ..machine import asvs_own
from ..recovery import recover
from .publish import built_aside

MEASURING = ("Run", "Continuous", "Find", "Profile", "Setup")
NEED_THE_LOCK = (*MEASURING, "Check", "Rm", "Publish")


def run_guarded(name: str, stock: Any, conf: Any, args: argparse.Namespace) -> Any:
    results_dir = Path(conf.results_dir).absolute()
    with exclusive(Path(conf.env_dir).absolute(), results_dir) if name in NEED_THE_LOCK else contextlib.nullcontext():
        if name in MEASURING and hasattr(args, "machine"):
            recover(results_dir)
            # At a terminal, asv asks for the machine's description.
            if not sys.stdout.isatty():
                asvs_own(args.machine)
        if name != "Publish":
            return stock(conf, args)
        with built_aside(Path(args.html_dir or conf.html_dir).absolute()) as fresh:
            args.html_dir = str(fresh)
            return stock(conf, args)
