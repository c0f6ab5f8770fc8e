"""The commands that set up a project, and show what it can measure."""

from pathlib import Path
from typing import Any

import click

from ..commands.coverage import coverage as run_coverage
from ..commands.doctor import doctor as run_doctor
from ..commands.init import init as run_init
from ..commands.list import list_cases as run_list
from ..model.case import Tier
from ..project.config_files import open_project
from ..project.frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS
from . import options


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--framework", type=options.OneOf(FRAMEWORKS), help=f"What a new project tracks. Default: {DEFAULT_FRAMEWORK.name}."
)
@options.repo_option
@options.config_option
def init(folder: Path | None, framework: str | None, repo: str | None, config: Path | None) -> int:
    """Make a project, or add the plugin to an asv project.

    A new project in DIR (default: here) uses the packaged catalogue. If DIR has an asv config, perhaps in a subfolder
    such as benchmarks, or if --config names one, only the plugin is added to it.
    """
    return run_init(folder, framework, repo, config)


@click.command()
@options.project_options
@options.json_option
def doctor(framework: str | None, repo: str | None, config: Path | None, json_file: Path | None) -> int:
    """Check interpreters, git, disk, GPU and sources of noise. Exits with 2 if something would stop a run."""
    return run_doctor(lambda: open_project(config, framework, repo), json_file)


@click.command("list")
@options.project_options
@options.with_selection(Tier.FULL)
@click.option("--cases", "every_case", is_flag=True, help="Show a line for each case. The JSON always has them all.")
@options.json_option
def list_cases(framework: str | None, repo: str | None, config: Path | None, **arguments: Any) -> int:
    """Show the operators, or the project's own benchmarks.

    No framework needs to be installed. The project is built only if a benchmark file can't be imported without it.
    """
    return run_list(open_project(config, repo=repo), framework, **arguments)


@click.command()
@options.frameworks_option
@options.config_option
@options.json_option
def coverage(frameworks: tuple[str, ...], config: Path | None, json_file: Path | None) -> int:
    """List what in chainer.functions, torch.nn.functional and the ufuncs has no benchmark."""
    return run_coverage(open_project(config), frameworks, json_file)
