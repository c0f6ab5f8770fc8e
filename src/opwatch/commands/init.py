"""`opwatch init`: make a new project, or add the plugin to an existing asv project."""

import os
import shlex
from pathlib import Path

from ..project.config_search import config_at_or_below, config_in_repository, listed, unusual_configs
from ..project.frameworks import DEFAULT_FRAMEWORK, framework_named
from ..project.location import RELEASES, absolute, is_git_repository, is_path
from ..project.scaffold import add_plugin, make_project
from ..system.console import say, show
from ..system.credentials import with_credentials
from ..system.errors import OpwatchError
from ..system.exits import ExitCode


def init(
    folder: Path | None, framework: str | None = None, repo: str | None = None, config: Path | None = None
) -> ExitCode:
    """Without a folder, it works in the current one."""
    if config and folder and not Path(os.path.abspath(config)).is_relative_to(os.path.abspath(folder)):
        raise OpwatchError(f"{config} is not in {folder}. Pass DIR for a new project, or --config for an existing one.")
    asks_for_new = bool(folder or framework or repo)
    folder = folder or Path()
    if config := config or _existing_config(folder, asks_for_new):
        was_added = add_plugin(config)
        if framework or repo:
            say("This is an asv project already, so --framework and --repo are ignored. For a new one, name a new DIR.")
        show(f"Added the plugin to {listed([config])}." if was_added else f"{listed([config])} has the plugin already.")
        return ExitCode.OK
    if others := unusual_configs(folder):
        raise OpwatchError(
            f"There is an asv project here already: {listed(others)}. "
            "To add the plugin to it, pass --config FILE. For a new project, name a new DIR."
        )
    location = absolute(repo or RELEASES)
    if is_path(location) and not is_git_repository(location):
        raise OpwatchError(f"{location} is not a git repository.")
    make_project(folder, framework_named(framework) if framework else DEFAULT_FRAMEWORK, location)
    if with_credentials(location) != location:
        say("The config holds the URL without its credentials. Pass them with --repo, or use a git credential helper.")
    show(f"Made a project. Next:\n  cd {shlex.quote(str(folder))}\n  opwatch track --tier smoke")
    return ExitCode.OK


def _existing_config(folder: Path, asks_for_new: bool) -> Path | None:
    """A bare `opwatch init` among a repository's files means that repository's project, from any of its folders."""
    if asks_for_new or not any(folder.iterdir()):
        return config_at_or_below(folder)
    return config_in_repository(folder)
