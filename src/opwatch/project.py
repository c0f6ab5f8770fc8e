"""An asv config, read the way both `asv` with our plugin and `opwatch` need it."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from asv.config import Config
from asv.environment import get_environments
from asv.machine import Machine

from .builds.commits import Commits, is_url
from .builds.environment import operator_environments
from .builds.history import ProjectHistory
from .builds.recipes import RECIPES
from .builds.releases import Releases
from .errors import OpwatchError
from .files import MAX_EDITED_MB, require_size
from .lock import exclusive
from .machine import asvs_own, gpus, register
from .recovery import recover
from .settings import Settings, check_asv_keys

RELEASES = "releases"
CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
_FOLDER_KEYS = ("benchmark_dir", "env_dir", "results_dir", "html_dir")


class NoProject(OpwatchError):
    pass


class Project:
    """Like asv, it takes the paths of a config from the working folder."""

    def __init__(self, conf: Config, repo: str | None = None, python: str | None = None) -> None:
        self.conf = conf
        # By way of plain JSON, because asv's parser leaves an escaped emoji as two halves.
        self.given = json.loads(json.dumps(vars(conf)))
        vars(conf).update(self.given)
        self.settings = conf.opwatch = Settings.parse(getattr(conf, "opwatch", {}))
        self.framework = self.settings.framework
        check_asv_keys(conf)
        self.accepted_file = Path(self.settings.accepted).absolute()
        self.started_in = Path.cwd()
        # The options that lead `opwatch` to this project again.
        self.arguments = ["--framework", self.framework] if self.framework else []
        self._python = python or str(conf.pythons[0])
        self.location: str = repo or str(conf.repo)
        if self.location != RELEASES and not is_url(self.location):
            self.location = str(Path(self.location).expanduser().resolve())
        conf.repo = self.location
        for key in _FOLDER_KEYS:
            setattr(conf, key, os.path.abspath(getattr(conf, key)))
        self.results_root = Path(conf.results_dir)
        if self.framework:
            conf.repo, conf.dvcs = self, ProjectHistory.dvcs
            conf.environment_type = conf.environment_type or "virtualenv"
            conf.results_dir = os.path.join(conf.results_dir, self.history_name)
            conf.html_dir = os.path.join(conf.html_dir, self.history_name)

    @property
    def results_dir(self) -> Path:
        return Path(self.conf.results_dir)

    @property
    def package(self) -> str:
        """The import name of the code under test."""
        return self.framework or str(self.conf.project).lower().replace("-", "_")

    @property
    def history_name(self) -> str:
        if self.settings.history or self.location == RELEASES:
            return self.settings.history or str(self.framework)
        location = self.location.rstrip("/").removesuffix(".git")
        name = re.sub(r"\W+", "_", unquote(re.split(r"[/\\:]", location)[-1]))
        return f"{self.framework}-{name}-{hashlib.sha256(os.fsencode(location)).hexdigest()[:6]}"

    @cached_property
    def history(self) -> Any:
        if self.framework and self.location == RELEASES:
            return Releases(self.settings, self._python, self.results_dir)
        return Commits(self.location, str(Path(self.conf.env_dir, "mirrors", self.history_name)))

    def environments(self, specifiers: Sequence[str] | None = None) -> list[Any]:
        found = list((operator_environments if self.framework else get_environments)(self.conf, specifiers))
        if not found:
            raise OpwatchError("No environment can be made: check `pythons` and `environment_type` in the config.")
        return found

    def for_framework(self, framework: str) -> "Project":
        """This project's config for another framework, or else this config turned to its releases."""
        if framework == self.framework:
            return self
        own = Path("configs", f"{framework}.json")
        if not own.exists():
            shared = {key: self.given[key] for key in (*_FOLDER_KEYS, "pythons")}
            settings = {"framework": framework, "threads": self.settings.threads}
            return Project(Config.from_json({**shared, "project": framework, "repo": RELEASES, "opwatch": settings}))
        conf = read_config(own)
        for key in _FOLDER_KEYS:
            setattr(conf, key, str(own.parent / getattr(conf, key)))
        return Project(conf)

    def fetch(self) -> None:
        if is_url(self.location):
            self.history.pull()

    def machine(self, name: str | None = None) -> Machine:
        recover(self.results_dir)
        return register(self.results_dir, name) if self.framework else asvs_own(name)

    def require_device(self) -> None:
        if self.framework and RECIPES[self.framework].needs_gpu and not gpus():
            raise OpwatchError("CuPy needs an NVIDIA GPU, and nvidia-smi finds none on this machine.")

    def exclusive(self) -> AbstractContextManager[None]:
        return exclusive(Path(self.conf.env_dir), self.results_root)


def find_config(framework: str | None) -> Path:
    """The config of the project around the working folder, or its config for that framework."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for default in (folder / name for name in CONFIG_NAMES):
            if not default.exists():
                continue
            if framework is None or Settings.parse(getattr(read_config(default), "opwatch", {})).framework == framework:
                return default
            if (other := folder / "configs" / f"{framework}.json").exists():
                return other
            raise OpwatchError(f"This project has no config for {framework}: {other} is missing.")
    raise NoProject("No asv.conf.json here or in a folder above. Pass --config FILE, or run `opwatch init`.")


def read_config(path: Path) -> Config:
    require_size(path, MAX_EDITED_MB)
    try:
        return Config.load(str(path))
    except TypeError as error:
        raise OpwatchError(f'{path} must hold an object with "version": 1, the number without quotes.') from error
    except (ValueError, OSError, RecursionError) as error:
        raise OpwatchError(f"Can't read {path}: {error}") from error


def open_project(config: Path | None, framework: str | None, repo: str | None) -> Project:
    """Moves to the config's folder, as asv does."""
    path = (config or find_config(framework)).absolute()
    conf = read_config(path)
    if repo and repo != RELEASES and not is_url(repo):
        repo = os.path.abspath(os.path.expanduser(repo))
    started_in = Path.cwd()
    os.chdir(path.parent)
    project = Project(conf, repo)
    project.started_in = started_in
    project.arguments += (["--config", str(config)] if config else []) + (["--repo", repo] if repo else [])
    if framework and project.framework != framework:
        raise OpwatchError(f"{path} is not a config for {framework}.")
    return project
