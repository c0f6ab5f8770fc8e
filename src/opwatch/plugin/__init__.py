"""The only place that hooks into asv. A config turns it on with `"plugins": [".opwatch.plugin"]`."""

import argparse
import contextlib
from functools import cache
from typing import Any

from asv import util
from asv.commands import Command

from ..errors import did_you_mean
from ..exits import exit_code_of
from ..project import Project
from . import storage
from .continuous import continuous
from .foreign import MEASURING, NEED_THE_LOCK, run_guarded
from .publish import publish, to_github_pages
from .run import OperatorRuns


@cache
def setup() -> None:
    """asv calls this after it has read the config and before it runs the command."""
    storage.install()
    for command in util.iter_subclasses(Command):
        if "run_from_conf_args" in vars(command):
            command.run_from_conf_args = _in_project(command.__name__, command.run_from_conf_args)


def _in_project(name: str, stock: Any) -> Any:
    def run(conf: Any, args: argparse.Namespace) -> Any:
        # Our key counts even if it is misspelt, so that the project can say so.
        if name != "Continuous" and not did_you_mean("opwatch", vars(conf), cutoff=0.8):
            return run_guarded(name, stock, conf, args)
        return exit_code_of(lambda: _dispatch(name, stock, Project(conf, python=_chosen_python(args)), args))

    return staticmethod(run)


def _dispatch(name: str, stock: Any, project: Project, args: argparse.Namespace) -> Any:
    if name in MEASURING:
        project.require_device()
    is_paired = name == "Continuous" and project.settings.engine == "paired"
    if project.framework is None and not is_paired:
        return run_guarded(name, stock, project.conf, args)
    if name in ("Preview", "Machine"):
        return stock(project.conf, args)
    with project.exclusive() if name in NEED_THE_LOCK else contextlib.nullcontext():
        if is_paired:
            return continuous(project, args)
        if name == "Publish":
            return publish(project, args.range, not args.no_pull, args.html_dir)
        if name == "GithubPages":
            return to_github_pages(project, stock, args)
        runs = OperatorRuns(project, args)
        runs.install(our_workers=name != "Continuous")
        exit_code = stock(project.conf, args)
        # `asv setup` returns its environments, which Python would take for a failure.
        return (name != "Setup" and exit_code) or runs.exit_code


def _chosen_python(args: argparse.Namespace) -> str | None:
    versions = (specifier.partition(":")[2] for specifier in getattr(args, "env_spec", None) or ())
    return next((version for version in versions if version.replace(".", "").isdigit()), None)
