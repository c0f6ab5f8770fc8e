"""The asv plugin. A config turns it on with `"plugins": [".opwatch.plugin"]`."""

import argparse
import contextlib
from functools import cache
from pathlib import Path
from typing import Any

from ..asv_compat import hooks, safe_files
from ..builds.histories import open_history
from ..builds.histories.asv_repo import config_using
from ..commands.publish import publish
from ..project.project import Project
from ..system.exits import exit_code_of
from ..system.text import did_you_mean
from .continuous import run_continuous
from .operator_suite import OperatorSuite
from .stock import MEASURING_COMMANDS, WRITING_COMMANDS, run_stock


@cache
def setup() -> None:
    """asv calls this after it has read the config, and before it runs the command."""
    safe_files.install()
    hooks.wrap_commands(_run_command)


def _run_command(name: str, stock: hooks.StockCommand, conf: Any, args: argparse.Namespace) -> Any:
    # A misspelt key counts too, so that opening the project can point it out.
    has_our_key = bool(did_you_mean("opwatch", vars(conf), cutoff=0.8))
    if name != "Continuous" and not has_our_key:
        return run_stock(name, stock, conf, args)
    options = ["--config", args.config] if name == "Continuous" and args.config else []
    return exit_code_of(lambda: _run_in_project(name, stock, Project(conf, options=options), args))


def _run_in_project(name: str, stock: hooks.StockCommand, project: Project, args: argparse.Namespace) -> Any:
    if name in MEASURING_COMMANDS:
        project.require_device()
    is_paired = name == "Continuous" and project.settings.engine == "paired"
    if project.framework is None and not is_paired:
        return run_stock(name, stock, project.conf, args)
    if name in ("Preview", "Machine"):
        return stock(project.conf, args)
    with project.exclusive() if name in WRITING_COMMANDS else contextlib.nullcontext():
        history = open_history(project, _chosen_python(args))
        if is_paired:
            return run_continuous(project, history, args)
        if name == "Publish":
            if not args.no_pull:
                history.fetch()
            return publish(project, history, args.range, Path(args.html_dir) if args.html_dir else None)
        if name == "GithubPages":
            history.fetch()
            publish(project, history)
            return hooks.commit_to_github_pages(stock, str(project.html_dir.parent), args)
        suite = OperatorSuite(project, history, args)
        suite.install(use_our_workers=name != "Continuous")
        exit_code = stock(config_using(history, project.conf), args)
        # `asv setup` returns its environments, which Python would take for a failure.
        return (name != "Setup" and exit_code) or suite.exit_code


def _chosen_python(args: argparse.Namespace) -> str | None:
    versions = (specifier.partition(":")[2] for specifier in getattr(args, "env_spec", None) or ())
    return next((version for version in versions if version.replace(".", "").isdigit()), None)
