"""Chooses the project whose builds the work runs on. With no config nearby, it makes one in the user's cache."""

from pathlib import Path

from asv.config import Config
from platformdirs import user_cache_path

from ..project.config_files import framework_config, open_project, read_config
from ..project.config_search import find_config
from ..project.frameworks import FRAMEWORKS
from ..project.location import RELEASES, absolute
from ..project.project import FOLDER_KEYS, Project
from ..project.settings import Settings
from ..system.console import say
from ..system.errors import OpwatchError
from .code import WorkCode
from .work import OwnWork

# A script that imports several is about the first of them here, which builds on the later ones.
_FRAMEWORKS_FROM_THE_TOP = ("torch", "chainer", "cupy", "numpy")
_IMPLIED_BY = {"torchvision": "torch", "torchaudio": "torch", "timm": "torch", "cupyx": "cupy"}


def framework_of(work: OwnWork) -> str | None:
    imported = {_IMPLIED_BY.get(name, name) for name in WorkCode(work).imports}
    return next((name for name in _FRAMEWORKS_FROM_THE_TOP if name in imported), None)


def project_for_work(work: OwnWork, config: Path | None, framework: str | None, repo: str | None) -> Project:
    code, imported = WorkCode(work), framework_of(work)
    found = config or find_config(Path.cwd())
    if config or (found and not framework and _tracks_what_is_imported(read_config(found), code, imported)):
        return open_project(config, framework, repo)
    if not (name := framework or imported):
        raise OpwatchError(f"{work.title} imports none of {', '.join(FRAMEWORKS)}. Name one with --framework.")
    if not framework:
        say(f"Comparing builds of {name}, which {work.title} imports. --framework names another.")
    own = found and Settings.of(read_config(found)).framework
    if found and own and (own == name or framework_config(found.parent, name).exists()):
        return open_project(None, name, repo)
    return _project_in_cache(name, repo)


def _tracks_what_is_imported(conf: Config, code: WorkCode, imported: str | None) -> bool:
    settings = Settings.of(conf)
    if settings.framework and imported in (None, settings.framework):
        return True
    package = settings.package or settings.framework or str(conf.project).lower().replace("-", "_")
    return conf.repo != RELEASES and package in code.imports


def _project_in_cache(framework: str, repo: str | None) -> Project:
    """Builds go to the user's cache folder, so nothing is left beside the script."""
    folders = {key: str(user_cache_path("opwatch") / key.removesuffix("_dir")) for key in FOLDER_KEYS}
    timeout = {"install_timeout": seconds} if (seconds := FRAMEWORKS[framework].install_timeout) else {}
    config = {"project": framework, "repo": RELEASES, "opwatch": {"framework": framework}, **folders, **timeout}
    location = repo and absolute(repo)
    return Project(Config.from_json(config), location, options=["--repo", location] if location else [])
