"""Commands that get a project, and a machine, ready."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path

import click

from ..builds.commits import Commits, is_url
from ..console import say
from ..doctor import PROBLEM, examine
from ..errors import COULD_NOT_MEASURE, OpwatchError
from ..project import RELEASES, open_project
from ..scaffold import add_plugin, config_in, make_project
from ..settings import FRAMEWORKS
from .options import OneOf, config_option, framework_option, json_option, repo_option, write_report


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--framework", type=OneOf(FRAMEWORKS), help="What a new project tracks. Default: chainer.")
@repo_option
def init(folder: Path, framework: str | None, repo: str | None) -> int:
    """Make a project in DIR that uses the packaged catalogue. In an asv project, only add the plugin."""
    if config := config_in(folder):
        added = add_plugin(config)
        if framework or repo:
            say("This is an asv project already, so --framework and --repo are ignored.")
        click.echo(f"Added the plugin to {config}." if added else f"{config} has the plugin already.")
        return 0
    if repo and repo != RELEASES and not is_url(repo):
        repo = os.path.abspath(os.path.expanduser(repo))
        if not Commits.is_local_repo(repo):
            raise OpwatchError(f"{repo} is not a git repository.")
    make_project(folder, framework or "chainer", repo or RELEASES)
    click.echo(f"Made a project. Next:\n  cd {shlex.quote(str(folder))}\n  opwatch track --tier smoke")
    return 0


@click.command()
@framework_option
@repo_option
@config_option
@json_option
def doctor(framework: str | None, repo: str | None, config: Path | None, json_file: Path | None) -> int:
    """Check interpreters, git, disk, GPU and sources of noise. Exits with 2 if something would stop a run."""
    diagnoses = []
    for one in examine(lambda: open_project(config, framework, repo)):
        diagnoses.append(one)
        click.echo(f"{one.status:8} {one.topic:8} {one.finding}" + (f"\n{'':18}{one.advice}" if one.advice else ""))
    write_report(json_file, {"checks": [asdict(one) for one in diagnoses]})
    return COULD_NOT_MEASURE if any(one.status == PROBLEM for one in diagnoses) else 0
