"""The project in the user's cache, for a command that needs only the catalogue and is run outside any project."""

import importlib.util
from pathlib import Path

from asv.config import Config
from platformdirs import user_cache_path

from ..system.files import write_atomically
from .frameworks import FROM_THE_TOP, SOURCE_BUILD_SECONDS
from .location import RELEASES, absolute, local_folder, repository_name
from .project import FOLDER_KEYS, Project
from .scaffold import BENCHMARKS_INIT


def folders_in_cache() -> dict[str, str]:
    """The values of a config's folder keys. Nothing is then left beside the user's files."""
    return {key: str(user_cache_path("opwatch") / key.removesuffix("_dir")) for key in FOLDER_KEYS}


def catalogue_folder() -> Path:
    """A benchmark folder that has the catalogue, and nothing else."""
    file = user_cache_path("opwatch") / "catalogue" / "benchmarks" / "__init__.py"
    if not file.is_file() or file.read_text() != BENCHMARKS_INIT:
        write_atomically(file, BENCHMARKS_INIT)
    return file.parent


def installed_frameworks() -> list[str]:
    """The topmost first."""
    return [name for name in FROM_THE_TOP if importlib.util.find_spec(name)]


def framework_in(repo: str) -> str | None:
    """The framework whose repository this is, by its packages or else by its name."""
    location = absolute(repo)
    folder, name = local_folder(location, Path()), repository_name(location)
    held = (one for one in FROM_THE_TOP if folder and (folder / one / "__init__.py").is_file())
    return next(held, None) or next((one for one in FROM_THE_TOP if name.lower() in (one, f"py{one}")), None)


def scratch_project(framework: str | None, repo: str | None = None) -> Project:
    """The catalogue on this framework, or on the topmost that is installed."""
    name, location = framework or installed_frameworks()[0], repo and absolute(repo)
    settings = {"project": name, "repo": RELEASES, "install_timeout": SOURCE_BUILD_SECONDS}
    folders = {**folders_in_cache(), "benchmark_dir": str(catalogue_folder())}
    conf = Config.from_json({**settings, **folders, "opwatch": {"framework": name}})
    return Project(conf, location, options=["--repo", location] if location else [])
