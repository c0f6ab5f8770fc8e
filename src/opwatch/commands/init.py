"""`opwatch init`: make a new project, or add the plugin to an existing asv project."""

import os
import shlex
import tempfile
from importlib.metadata import PackageNotFoundError
from importlib.metadata import version as installed_version
from pathlib import Path

from packaging.version import Version

from ..builds.environments.pythons import HOST_PYTHON
from ..builds.histories.releases import ReleaseHistory
from ..project.config_search import config_at_or_below, config_in_repository, listed, unusual_configs
from ..project.frameworks import DEFAULT_FRAMEWORK, Framework, framework_named
from ..project.library import Library, why_not_a_library
from ..project.location import RELEASES, absolute, is_git_repository, is_path
from ..project.scaffold import EXAMPLE_FILE, add_plugin, make_project
from ..project.settings import Settings
from ..system.console import say, show
from ..system.credentials import with_credentials
from ..system.errors import OpwatchError
from ..system.exits import ExitCode


def init(
    folder: Path | None,
    framework: str | None = None,
    repo: str | None = None,
    config: Path | None = None,
    package: str | None = None,
    framework_version: str | None = None,
) -> ExitCode:
    """Without a folder, it works in the current one."""
    if config and folder and not Path(os.path.abspath(config)).is_relative_to(os.path.abspath(folder)):
        raise OpwatchError(f"{config} is not in {folder}. Pass DIR for a new project, or --config for an existing one.")
    _check_library_options(package, framework, repo, framework_version)
    asks_for_new = bool(folder or framework or repo)
    folder = folder or Path()
    if config := config or _existing_config(folder, asks_for_new):
        if package:
            raise OpwatchError(f"There is an asv project here already: {listed([config])}. Name a new DIR.")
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
    chosen = framework_named(framework) if framework else DEFAULT_FRAMEWORK
    library = Library(package, _version_to_fix(chosen, framework_version)) if package else None
    make_project(folder, chosen, location, library)
    if with_credentials(location) != location:
        say("The config holds the URL without its credentials. Pass them with --repo, or use a git credential helper.")
    if library:
        made = f"Made a project for {library.package} on {chosen.name} {library.framework_version}."
        steps = [
            f"edit {EXAMPLE_FILE}, which has an example: nothing is measured until you declare an operator",
            "opwatch versus OPERATOR",
            f"opwatch compare {'HEAD WORKTREE' if is_path(location) else 'HEAD~1 HEAD'}",
        ]
    else:
        made, steps = "Made a project.", ["opwatch track --tier smoke"]
    show("\n  ".join([f"{made} Next:", f"cd {shlex.quote(str(folder))}", *steps]))
    return ExitCode.OK


def _check_library_options(package: str | None, framework: str | None, repo: str | None, version: str | None) -> None:
    if package is None:
        if version is not None:
            raise OpwatchError("--framework-version fixes the framework under a library, so it needs --package.")
    elif reason := why_not_a_library(package):
        raise OpwatchError(f"--package can't be '{package}'. {reason}.")
    elif not repo or repo == RELEASES:
        raise OpwatchError(f"--package needs --repo, with the path or URL of the git repository of {package}.")
    elif not framework:
        raise OpwatchError(f"--package needs --framework, with the framework that {package} runs on.")


def _version_to_fix(framework: Framework, asked: str | None) -> str:
    """The one that was asked for, or else the one that is installed beside opwatch, or else the newest."""
    with tempfile.TemporaryDirectory() as no_results:
        releases = ReleaseHistory(framework, Settings(framework=framework.name), HOST_PYTHON, Path(no_results))
        if asked is not None:
            return releases.name(releases.resolve(asked))
        try:
            return Version(installed_version(framework.distribution)).public
        except PackageNotFoundError:
            return releases.name(releases.resolve(None))


def _existing_config(folder: Path, asks_for_new: bool) -> Path | None:
    """A bare `opwatch init` among a repository's files means that repository's project, from any of its folders."""
    if asks_for_new or not any(folder.iterdir()):
        return config_at_or_below(folder)
    return config_in_repository(folder)
