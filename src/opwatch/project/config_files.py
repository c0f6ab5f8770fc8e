"""Finds and reads a project's config files."""

import re
from pathlib import Path

from asv.config import Config

from ..asv_compat.config_folder import import_plugin
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.files import MAX_EDITED_MB, require_size
from .config_search import config_in, find_config
from .frameworks import Framework
from .location import RELEASES, absolute
from .project import FOLDER_KEYS, PLUGIN, Project
from .settings import Settings

_CONFIGS = "configs"


class NoProject(OpwatchError):
    pass


def open_project(config: Path | None = None, framework: str | None = None, repo: str | None = None) -> Project:
    """Open the project that --config, --framework and --repo select."""
    path = (config or _find_config(framework)).absolute()
    conf = read_config(path)
    repo = repo and absolute(repo)
    options = [*(["--config", str(config)] if config else []), *(["--repo", repo] if repo else [])]
    project = Project(conf, repo, path.parent, options)
    project.config_file = path
    if framework and project.settings.framework != framework:
        raise OpwatchError(f"{path} is not a config for {framework}.")
    if project.framework is None:
        _load_other_plugins(project)
    return project


def project_for(framework: Framework, project: Project) -> Project:
    """The same project, for another framework. If it has no config for that, the framework's releases are used."""
    if framework is project.framework:
        return project
    folder = project.config_folder
    path = framework_config(folder.parent if _holds_further_configs(folder) else folder, framework.name)
    if path.exists():
        return Project(read_config(path), folder=path.parent)
    shared = {key: project.config_as_written[key] for key in (*FOLDER_KEYS, "pythons")}
    settings = {"framework": framework.name, "threads": project.settings.threads}
    conf = Config.from_json({**shared, "project": framework.name, "repo": RELEASES, "opwatch": settings})
    return Project(conf, folder=folder)


def accepted_files(project: Project) -> list[Path]:
    """The lists of accepted regressions. The main config's serves the whole project, and another may add its own."""
    folder = project.config_folder
    main = config_in(folder.parent) if _holds_further_configs(folder) else None
    shared = [main.parent / Settings.of(read_config(main)).accepted] if main else []
    return list(dict.fromkeys(path.resolve() for path in [*shared, project.accepted_file]))


def framework_config(folder: Path, framework: str) -> Path:
    return folder / _CONFIGS / f"{framework}.json"


def read_config(path: Path) -> Config:
    require_size(path, MAX_EDITED_MB)
    try:
        return Config.load(str(path))
    except TypeError as error:
        raise OpwatchError(f'{path} must hold an object with "version": 1, the number without quotes.') from error
    except (ValueError, OSError, RecursionError) as error:
        reason = re.sub(r"^<string>:(\d+)", r"line \1:", str(error))
        raise OpwatchError(f"Can't read {path}: {reason}") from error


def _holds_further_configs(folder: Path) -> bool:
    """Whether this is the `configs` folder of the project above it."""
    return folder.name == _CONFIGS and not config_in(folder)


def _find_config(framework: str | None) -> Path:
    default = find_config(Path.cwd())
    if default is None:
        raise NoProject(
            "No asv.conf.json here, in a folder above, or in a subfolder such as benchmarks. "
            "Pass --config FILE, or run `opwatch init`."
        )
    if framework is None or Settings.of(read_config(default)).framework == framework:
        return default
    if (other := framework_config(default.parent, framework)).exists():
        return other
    raise OpwatchError(f"This project has no config for {framework}: {other} is missing.")


def _load_other_plugins(project: Project) -> None:
    """As asv does. Another project's plugin may define the kind of environment that its config asks for."""
    for name in project.conf.plugins:
        try:
            if name != PLUGIN:
                import_plugin(name, project.config_folder)
        except ImportError as error:
            say(f"Warning: the plugin '{name}' can't be loaded: {error}")
