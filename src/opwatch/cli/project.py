"""The commands that set up a project, and show what it can measure."""

from pathlib import Path
from typing import Any

import click

from ..commands.coverage import coverage as run_coverage
from ..commands.doctor import doctor as run_doctor
from ..commands.init import init as run_init
from ..commands.list import list_cases as run_list
from ..labs import open_local_lab
from ..own_work.project import library_tests, project_for_work
from ..own_work.work import script_work
from ..project.config_files import open_project
from ..project.frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS
from . import options
from .help import SectionedCommand
from .selecting import with_selection


@click.command(cls=SectionedCommand)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--framework", type=options.OneOf(FRAMEWORKS), help=f"What a new project tracks. Default: {DEFAULT_FRAMEWORK.name}."
)
@options.repo_option
@click.option("--package", metavar="NAME", help="Track the library in --repo, which is imported by this name.")
@click.option(
    "--framework-version",
    metavar="VERSION",
    help="With --package: the release to build on. Default: the one installed beside opwatch, or else the newest.",
)
@options.config_option
def init(folder: Path | None, **arguments: Any) -> int:
    """Make a project, or add the plugin to an asv project.

    A new project in DIR (default: here) uses the packaged catalogue. If DIR has an asv config, perhaps in a subfolder
    such as benchmarks, or if --config names one, the plugin is added to it. In a library with pytest benchmarks, the
    project tracks those. A library also gets a workflow for its pull requests.

    With --package, the project tracks the commits of your own library, on a fixed release of the framework.
    """
    return run_init(folder, **arguments)


@click.command(cls=SectionedCommand)
@options.project_options
@options.threads_option
@options.with_environments
@click.option(
    "--build", "may_build", is_flag=True, help="Build the newest revision for the kernel, however large it is."
)
@options.json_option
def doctor(framework: str | None, repo: str | None, config: Path | None, **arguments: Any) -> int:
    """Check interpreters, git, disk, GPU and sources of noise. Exits with 2 if something would stop a run.

    If there is a GPU, a kernel is launched in each environment. `-E existing:PYTHON` tries an installed framework.
    """
    return run_doctor(lambda: open_project(config, framework, repo), **arguments)


@click.command("list", cls=SectionedCommand)
@options.project_options
@with_selection(default_tier=None)
@click.option("--cases", "every_case", is_flag=True, help="Show a line for each case. The JSON always has them all.")
@options.json_option
def list_cases(framework: str | None, repo: str | None, config: Path | None, **arguments: Any) -> int:
    """Show the operators, or the project's own benchmarks.

    No framework needs to be installed. The project is built only if a benchmark file can't be imported without it.
    """
    if tests := None if framework else library_tests(config, repo):
        work = script_work(str(tests), is_implied=True)
        return run_list(project_for_work(work, ["HEAD"], config, None, repo), None, work=work, **arguments)
    return run_list(open_project(config, repo=repo), framework, **arguments)


@click.command(cls=SectionedCommand)
@options.frameworks_option
@options.config_option
@options.json_option
def coverage(frameworks: tuple[str, ...], config: Path | None, json_file: Path | None) -> int:
    """List the frameworks' public functions that have no benchmark."""
    with open_local_lab(open_project(config), measures=False) as lab:
        return run_coverage(lab, frameworks, json_file)
