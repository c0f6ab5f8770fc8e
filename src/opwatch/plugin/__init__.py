"""The only place that hooks into asv. A config turns it on with `"plugins": [".opwatch.plugin"]`."""

import argparse
import contextlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from asv import util
from asv.commands import Command

from ..exits import exit_code_of
from ..files import write_atomically
from ..project import Project
from .continuous import continuous
from .publish import publish
from .run import OperatorRuns

_MEASURING = ("Run", "Continuous", "Find", "Profile", "Setup")


@cache
def setup() -> None:
    """asv calls this after it has read the config and before it runs the command."""
    util.write_json = _write_json
    for command in util.iter_subclasses(Command):
        if "run_from_conf_args" in vars(command):
            command.run_from_conf_args = _in_project(command.__name__, command.run_from_conf_args)


def _in_project(name: str, stock: Any) -> Any:
    def run(conf: Any, args: argparse.Namespace) -> Any:
        if name != "Continuous" and not hasattr(conf, "opwatch"):
            return stock(conf, args)
        return exit_code_of(lambda: _dispatch(name, stock, Project(conf, python=_chosen_python(args)), args))

    return staticmethod(run)


def _dispatch(name: str, stock: Any, project: Project, args: argparse.Namespace) -> Any:
    if name in _MEASURING:
        project.require_device()
    if name == "Continuous" and project.settings.engine == "paired":
        with project.exclusive():
            return continuous(project, args)
    if name == "Publish" and project.framework:
        with project.exclusive():
            return publish(project, args.range, not args.no_pull, args.html_dir)
    if project.framework is None or name in ("Preview", "Machine"):
        return stock(project.conf, args)
    with project.exclusive() if name in (*_MEASURING, "Check", "Rm") else contextlib.nullcontext():
        runs = OperatorRuns(project, args)
        runs.install(our_workers=name != "Continuous")
        return stock(project.conf, args) or runs.exit_code


def _chosen_python(args: argparse.Namespace) -> str | None:
    versions = (specifier.partition(":")[2] for specifier in getattr(args, "env_spec", None) or ())
    return next((version for version in versions if version.replace(".", "").isdigit()), None)


def _write_json(path: str, data: Any, api_version: int | None = None, compact: bool = False) -> None:
    """asv's writes in place, so a kill leaves an empty file that blocks its commit for good."""
    if api_version is not None:
        data = {**data, "version": api_version}
    text = json.dumps(data) if compact else json.dumps(data, indent=4, sort_keys=True)
    # Only stored formats have a version. The site's files can be made again.
    write_atomically(Path(path), text, durable=api_version is not None)
