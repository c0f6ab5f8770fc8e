"""Opens a project that measures a user's own work in place of its benchmarks. It needs no config."""

import json
import os
import tempfile
from pathlib import Path

from asv.config import Config
from platformdirs import user_cache_path

from ..model.own_work import OwnWork
from ..system.console import say
from ..system.credentials import remember_secrets
from ..system.errors import OpwatchError
from ..system.janitor import RUN_VARIABLE
from .config_files import framework_config, open_project, read_config
from .config_search import find_config
from .frameworks import FRAMEWORKS
from .location import RELEASES, absolute
from .project import FOLDER_KEYS, Project
from .settings import Settings
from .work_code import WorkCode
from .work_protection import protection_for
from .work_suites import TIMINGS, write_work_suites

# A script that imports several is about the first of them here, which builds on the later ones.
_FRAMEWORKS_FROM_THE_TOP = ("torch", "chainer", "cupy", "numpy")
_IMPLIED_BY = {"torchvision": "torch", "torchaudio": "torch", "timm": "torch", "cupyx": "cupy"}


def open_for_work(work: OwnWork, config: Path | None, framework: str | None, repo: str | None) -> Project:
    project = _choose_project(WorkCode(work), config, framework, repo)
    use_work(project, work)
    return project


def framework_of(work: OwnWork) -> str | None:
    imported = {_IMPLIED_BY.get(name, name) for name in WorkCode(work).imports}
    return next((name for name in _FRAMEWORKS_FROM_THE_TOP if name in imported), None)


def use_work(project: Project, work: OwnWork) -> None:
    """Its results are kept apart from the project's own, in a folder for this version of the work."""
    if work.packages and not project.framework:
        raise OpwatchError("--with needs a framework's project. Here, add the package to the config's `matrix`.")
    code = WorkCode(work)
    remember_secrets([code.source, work.setup, work.statement or ""])
    folder = project.env_dir / "work" / code.version
    write_work_suites(folder)
    project.work, project.extra_packages = work, work.packages
    project.options = (*project.options, *work.options)
    # With so few cases, footprints would save nothing.
    project.settings = project.settings.model_copy(update={"measure_all": True})
    project.benchmark_dir = folder / TIMINGS
    project.results_root = project.results_dir = folder / "results"
    project.conf.benchmark_dir, project.conf.results_dir = str(project.benchmark_dir), str(project.results_dir)
    project.use_history(project.history_name)


def hand_over_work(project: Project, catalogue: Path) -> None:
    """Write the fields of the catalogue's `Work` for the workers. The project must be locked."""
    assert project.work is not None
    work, code = project.work, WorkCode(project.work)
    fields = {
        **work.model_dump(exclude={"packages", "may_write"}),
        "timeout": work.timeout or project.conf.default_benchmark_timeout,
        "source": code.source,
        "leading_imports": code.leading_imports,
        "framework": project.settings.framework,
        "package": project.package,
        "version": code.version,
        "protection": protection_for(work, catalogue),
        "scratch": str(work_file().parent),
        "downloads": str(downloads_folder(project).resolve()),
    }
    work_file().write_text(json.dumps(fields))


def work_file() -> Path:
    """It is in the run's scratch folder, which only the user can read and which goes with the run."""
    assert RUN_VARIABLE in os.environ, "The temporary folder is the run's own only while the project is locked."
    return Path(tempfile.gettempdir()).resolve() / "work.json"


def downloads_folder(project: Project) -> Path:
    return project.benchmark_dir.with_name("downloads")


def _choose_project(code: WorkCode, config: Path | None, framework: str | None, repo: str | None) -> Project:
    imported = framework_of(code.work)
    found = config or find_config(Path.cwd())
    if config or (found and not framework and _tracks_what_is_imported(read_config(found), code, imported)):
        return open_project(config, framework, repo)
    if not (name := framework or imported):
        raise OpwatchError(f"{code.work.title} imports none of {', '.join(FRAMEWORKS)}. Name one with --framework.")
    if not framework:
        say(f"Comparing builds of {name}, which {code.work.title} imports. --framework names another.")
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
