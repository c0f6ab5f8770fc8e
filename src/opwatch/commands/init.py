"""`opwatch init`: make a new project, or add the plugin to an existing asv project."""

import shlex
from pathlib import Path

from ..project.config_files import config_in
from ..project.frameworks import DEFAULT_FRAMEWORK, framework_named
from ..project.location import RELEASES, absolute, is_git_repository, is_path
from ..project.scaffold import add_plugin, make_project
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode


def init(folder: Path, framework: str | None = None, repo: str | None = None) -> ExitCode:
    if config := config_in(folder):
        was_added = add_plugin(config)
        if framework or repo:
            say("This is an asv project already, so --framework and --repo are ignored.")
        show(f"Added the plugin to {config}." if was_added else f"{config} has the plugin already.")
        return ExitCode.OK
    location = absolute(repo or RELEASES)
    if is_path(location) and not is_git_repository(location):
        raise OpwatchError(f"{location} is not a git repository.")
    make_project(folder, framework_named(framework) if framework else DEFAULT_FRAMEWORK, location)
    show(f"Made a project. Next:\n  cd {shlex.quote(str(folder))}\n  opwatch track --tier smoke")
    return ExitCode.OK
