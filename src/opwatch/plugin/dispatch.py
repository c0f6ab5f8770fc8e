"""Decides what each of asv's commands does in a project that has the plugin."""

import argparse
import contextlib
import signal
from functools import partial
from pathlib import Path
from typing import Any

from ..asv_compat import hooks, safe_files
from ..builds.histories import open_history
from ..builds.histories.asv_repo import config_using
from ..commands.publish import publish
from ..labs.matrix import chosen_python
from ..project.project import Project
from ..results.access import prepare_to_read, writing_in
from ..system.console import hide_credentials_in_logs
from ..system.errors import OpwatchError
from ..system.exits import exit_code_of, interruptible
from ..system.text import did_you_mean
from .continuous import run_continuous
from .credentials import keep_credentials_from_asv, keep_matrix_secrets_from_asv
from .levels import show_levels
from .lost_revisions import lost_from_history, pass_over_lost
from .operator_suite import OperatorSuite
from .selection import patterns_for_show
from .stock import MEASURING_COMMANDS, WRITING_COMMANDS, run_stock


def install() -> None:
    hide_credentials_in_logs()
    safe_files.install()
    hooks.wrap_commands(_run_command)


def _run_command(name: str, stock: hooks.StockCommand, conf: Any, args: argparse.Namespace) -> Any:
    # A misspelt key counts too, so that opening the project can point it out.
    has_our_key = bool(did_you_mean("opwatch", [key.lower() for key in vars(conf)], cutoff=0.8))
    if name == "Preview":
        # Ctrl-C is how a preview is meant to end, so it keeps asv's exit code of 0.
        stock = _ended_by_ctrl_c(stock)
    if name != "Continuous" and not has_our_key:
        return interruptible(lambda: _run_stock(name, stock, conf, args))
    options = ["--config", args.config] if getattr(args, "config", None) else []
    return exit_code_of(lambda: _run_in_project(name, stock, Project(conf, options=options), args))


def _run_in_project(name: str, stock: hooks.StockCommand, project: Project, args: argparse.Namespace) -> Any:
    if project.is_any_package and name in (*MEASURING_COMMANDS, "Check"):
        raise OpwatchError("asv can't run pytest benchmarks. Use `opwatch track`, `compare` or `bisect`.")
    if name in MEASURING_COMMANDS:
        project.require_device()
    keep_matrix_secrets_from_asv(name, project.conf, project.results_root, project.html_root)
    is_paired = name == "Continuous" and project.settings.engine == "paired"
    publishes_ours = name in ("Publish", "GithubPages") and project.has_our_site
    if project.framework is None and not (is_paired or publishes_ours):
        return _run_stock(name, stock, project.conf, args)
    if name in ("Preview", "Machine"):
        return stock(project.conf, args)
    with contextlib.ExitStack() as stack:
        if name in WRITING_COMMANDS:
            stack.enter_context(writing_in(project, measures=name in MEASURING_COMMANDS))
        else:
            prepare_to_read(project)
        typed = (getattr(args, key, None) for key in ("range", "base", "branch", "revision"))
        project.revisions_typed = [one for one in typed if isinstance(one, str)]
        history = open_history(project, chosen_python(getattr(args, "env_spec", None) or ()))
        if is_paired:
            return run_continuous(project, history, args)
        if name == "Publish":
            if not args.no_pull:
                history.fetch()
            return publish(project, history, args.range, Path(args.html_dir) if args.html_dir else None)
        if name == "GithubPages":
            history.fetch()
            publish(project, history)
            return hooks.commit_to_github_pages(stock, str(project.html_root), args)
        if name == "Show" and args.bench:
            args.bench = patterns_for_show(project, args.bench)
        if name == "Run":
            pass_over_lost(args, partial(lost_from_history, history))
        show_levels(name, project, history, args)
        suite = OperatorSuite(project, history, args)
        suite.install(use_our_workers=name != "Continuous")
        exit_code = stock(config_using(history, project.conf), args)
        # `asv setup` returns its environments, which Python would take for a failure.
        return (name != "Setup" and exit_code) or suite.exit_code


def _run_stock(name: str, stock: hooks.StockCommand, conf: Any, args: argparse.Namespace) -> Any:
    keep_credentials_from_asv(conf, may_write=name in WRITING_COMMANDS)
    keep_matrix_secrets_from_asv(name, conf, Path(conf.results_dir).absolute(), Path(conf.html_dir).absolute())
    return run_stock(name, stock, conf, args)


def _ended_by_ctrl_c(stock: hooks.StockCommand) -> hooks.StockCommand:
    def run(conf: Any, args: argparse.Namespace) -> Any:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return stock(conf, args)

    return run
