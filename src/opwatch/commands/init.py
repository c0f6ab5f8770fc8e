"""`opwatch init`: make a new project, or add the plugin to an existing asv project."""

import os
import shlex
import tempfile
from importlib.metadata import PackageNotFoundError
from importlib.metadata import version as installed_version
from pathlib import Path

from packaging.version import Version

from ..builds.histories.releases import ReleaseHistory
from ..own_work.pytest_files import benchmark_files
from ..project.config_files import read_config
from ..project.config_search import config_at_or_below, config_in_repository, listed, unusual_configs
from ..project.frameworks import DEFAULT_FRAMEWORK, Framework, framework_named
from ..project.library import Library, why_not_a_library
from ..project.location import RELEASES, absolute, is_git_repository, is_path
from ..project.scaffold import (
    EXAMPLE_FILE,
    LIBRARY_FOLDER,
    add_plugin,
    add_stand_in,
    make_library_project,
    make_project,
)
from ..project.settings import Settings
from ..project.source_tree import SourceTree
from ..project.workflow import add_workflow
from ..system.console import say, show
from ..system.credentials import with_credentials
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.python_versions import HOST_PYTHON
from ..system.text import counted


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
    folder, is_named = folder or Path(), config is not None
    if config := config or _existing_config(folder, asks_for_new):
        if package:
            raise OpwatchError(f"There is an asv project here already: {listed([config])}. Name a new DIR.")
        settings = Settings.of(read_config(config))
        if settings.framework is None and settings.tests is None:
            _provide_for_others(config)
        was_added = add_plugin(config)
        if framework or repo:
            say("This is an asv project already, so --framework and --repo are ignored. For a new one, name a new DIR.")
        show(f"Added the plugin to {listed([config])}." if was_added else f"{listed([config])} has the plugin already.")
        if not is_named and settings.framework is None:
            _add_workflow(config)
        return ExitCode.OK
    if others := unusual_configs(folder):
        raise OpwatchError(
            f"There is an asv project here already: {listed(others)}. "
            "To add the plugin to it, pass --config FILE. For a new project, name a new DIR."
        )
    location = absolute(repo or RELEASES)
    if is_path(location) and not is_git_repository(location):
        raise OpwatchError(f"{location} is not a git repository.")
    tree = None if framework else SourceTree.around(Path(location if repo else folder).absolute())
    if tree and (is_path(location) if repo else not asks_for_new or folder.resolve() == tree.root.resolve()):
        if files := benchmark_files(tree.root):
            return _init_library(folder if asks_for_new else tree.root, tree, len(files))
        say(f"{tree.name} has no asv suite, and no pytest test with the `benchmark` fixture, so it can't be tracked.")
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
        made, steps = f"Made a project for the catalogue on {chosen.title}.", ["opwatch track --tier smoke"]
    show("\n  ".join([f"{made} Next:", f"cd {shlex.quote(str(folder))}", *steps]))
    return ExitCode.OK


def _provide_for_others(config: Path) -> None:
    """asv fails on a plugin that it can't import, and the user's colleagues share the config."""
    if stand_in := add_stand_in(config):
        show(f"{listed([stand_in])} keeps asv working for those who lack opwatch. Commit it with the config.")
    else:
        show(
            f"Warning: with the plugin in {listed([config])}, every asv command fails for those who lack opwatch. "
            "Commit that line only once they, and your CI, have it. `opwatch compare` works without the line."
        )


def _init_library(folder: Path, tree: SourceTree, file_count: int) -> ExitCode:
    config = make_library_project(folder, tree)
    show(f"Made {listed([config])}, for the pytest benchmarks of {tree.name} in {counted(file_count, 'file')}.")
    _add_workflow(config)
    steps = [
        "opwatch compare HEAD~1 HEAD",
        f"opwatch track    # stores results in {LIBRARY_FOLDER}/results, which you can commit, and makes the site",
    ]
    change_folder = [f"cd {shlex.quote(os.path.relpath(folder))}"] * (not Path.cwd().is_relative_to(folder.resolve()))
    show("\n  ".join(["Next:", *change_folder, *steps]))
    return ExitCode.OK


def _add_workflow(config: Path) -> None:
    """Only where the config lies in the repository of the library that it measures."""
    tree, repo = SourceTree.around(config.resolve().parent), str(read_config(config).repo)
    is_its_own = tree and (not is_path(repo) or (config.parent / repo).resolve() == tree.root)
    if tree and is_its_own and (message := add_workflow(tree.root, config, HOST_PYTHON)):
        show(message)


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
