"""A project: an asv config, with its settings validated and its paths resolved."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from asv.config import Config

from ..model.own_work import OwnWork
from ..system.credentials import protect, with_credentials
from ..system.errors import OpwatchError
from ..system.hardware import gpus
from ..system.lock import exclusive
from .config_secrets import remember_config_secrets
from .frameworks import FRAMEWORKS
from .history_names import git_history_name, names_with_credentials
from .location import NIGHTLIES, RELEASES, is_on_index, is_path, is_url, protect_links
from .release_sources import name_to_read
from .settings import Settings, validate_asv_keys

PLUGIN = ".opwatch.plugin"
FOLDER_KEYS = ("benchmark_dir", "env_dir", "results_dir", "html_dir")


class Project:
    """As in asv, the paths in the config are relative to the working folder.

    URLs are held without their credentials, except in `config_as_written`.
    """

    # Called as soon as a project is locked. The program sets it, because it needs the layers above this one.
    before_writing: ClassVar[Callable[["Project"], None] | None] = None

    def __init__(
        self, conf: Config, repo: str | None = None, started_in: Path | None = None, options: Sequence[str] = ()
    ) -> None:
        # The round trip through JSON joins an escaped emoji, which asv's parser leaves as two surrogates.
        self.config_as_written: dict[str, Any] = json.loads(json.dumps(vars(conf)))
        vars(conf).update(self.config_as_written)
        self.settings = Settings.of(conf)
        validate_asv_keys(conf)
        if self.settings.index_url:
            self.settings = self.settings.model_copy(update={"index_url": protect(self.settings.index_url)})
        protect_links(conf)
        remember_config_secrets(conf)
        # None for a project that has its own benchmarks instead of the operator suite.
        self.framework = FRAMEWORKS.get(self.settings.framework or "")
        # The folder that the user ran the command in.
        self.started_in = started_in or Path.cwd()
        # The command-line options that select this project again, for the commands that reports print.
        self.options = (*(["--framework", self.framework.name] if self.framework else []), *options)
        # None if the config was not read from a file by us.
        self.config_file: Path | None = None
        # pip requirements that both sides get, in the same versions. Set it before any environment is opened.
        self.extra_packages: tuple[str, ...] = ()
        self.config_folder = Path.cwd()
        self.accepted_file = Path(self.settings.accepted).absolute()

        # The config's credentials also serve a --repo that names the same repository without any.
        configured = protect(str(conf.repo), replace=not repo)
        location = protect(repo) if repo else configured
        self.location = conf.repo = str(Path(location).expanduser().resolve()) if is_path(location) else location
        if self.is_library and is_on_index(self.location):
            raise OpwatchError(f"`repo` must be the git repository of {self.package}, and not '{self.location}'.")
        for key in FOLDER_KEYS:
            setattr(conf, key, os.path.abspath(getattr(conf, key)))
        if self.framework:
            conf.environment_type = conf.environment_type or "virtualenv"
        self.benchmark_dir = Path(conf.benchmark_dir)
        self.env_dir = Path(conf.env_dir)
        self.mirrors_dir = self.env_dir / "mirrors"
        self.results_root = self.results_dir = Path(conf.results_dir)
        self.html_root = self.html_dir = Path(conf.html_dir)
        self.branches: list[str | None] = conf.branches
        self.conf = conf
        # Whether the project is locked by a command that measures, and so may store results.
        self.is_measuring = False
        # Set if the user's own code is measured in place of the benchmarks.
        self.work: OwnWork | None = None
        self.use_history(self._find_history_name())
        if self.framework and is_url(self.location) and not self.results_dir.exists():
            # Until a run that writes has renamed it, the history may be in a folder that is named after a token.
            for old_name, name in self.names_with_credentials().items():
                if name == self.history_name and (self.results_root / old_name).exists():
                    self.results_dir = self.results_root / old_name
                    conf.results_dir = str(self.results_dir)

    @property
    def package(self) -> str:
        """The import name of the code under test."""
        return self.settings.package or self.settings.framework or str(self.conf.project).lower().replace("-", "_")

    @property
    def is_library(self) -> bool:
        """Whether the code under test is a library on top of a fixed framework, and not the framework itself."""
        return self.settings.package is not None

    @property
    def has_our_site(self) -> bool:
        """Whether `asv publish` writes our pages in place of asv's."""
        return self.framework is not None or self.settings.site == "opwatch"

    @property
    def threads(self) -> int | None:
        """None if opwatch does not limit them. A user's own work has the framework's own number, unless it is given."""
        has_own = self.framework is None or (self.work is not None and not os.environ.get("OPWATCH_THREADS"))
        return None if has_own else self.settings.threads

    @property
    def tracks_releases(self) -> bool:
        """Whether its revisions come from the package index. Nightlies do too."""
        return self.framework is not None and is_on_index(self.location)

    @property
    def tracks_nightlies(self) -> bool:
        return self.tracks_releases and self.location != RELEASES

    @property
    def nightly_variant(self) -> str | None:
        """The kind of build, such as cpu, if one has been chosen."""
        return (self.location.partition("+")[2] or None) if self.tracks_nightlies else None

    def use_nightlies(self, variant: str | None) -> None:
        self.location = self.conf.repo = f"{NIGHTLIES}+{variant}" if variant else NIGHTLIES
        self.options = self.options_with_repo(self.location)
        self.use_history(self._find_history_name())

    def options_with_repo(self, location: str) -> tuple[str, ...]:
        """`options`, for another history of the same project."""
        pairs = zip(self.options[::2], self.options[1::2], strict=True)
        return (*(word for pair in pairs if pair[0] != "--repo" for word in pair), "--repo", location)

    @property
    def distribution(self) -> str:
        """The framework's name on the package index."""
        assert self.framework is not None
        return self.settings.distribution or self.framework.distribution

    @property
    def plain_history_name(self) -> str:
        """The history's name, unless releases from another index or distribution already have that."""
        owner = str(self.settings.package or self.settings.framework)
        if self.tracks_nightlies:
            return "-".join(filter(None, [self.settings.history or owner, "nightly", self.nightly_variant]))
        if self.settings.history or self.location == RELEASES:
            return self.settings.history or owner
        return git_history_name(owner, self.location)

    def _find_history_name(self) -> str:
        if not self.tracks_releases:
            return self.plain_history_name
        return name_to_read(self.results_root, self.plain_history_name, self.distribution, self.settings.index_url)

    def use_history(self, name: str) -> None:
        """Choose the name of the history's folder, under `results/` and `html/`."""
        self.history_name = name
        if self.framework:
            self.results_dir, self.html_dir = self.results_root / name, self.html_root / name
            self.conf.results_dir, self.conf.html_dir = str(self.results_dir), str(self.html_dir)

    def names_with_credentials(self) -> dict[str, str]:
        """The right name of each history whose folder is named after a URL with a credential."""
        folders = (self.results_root, self.html_root, self.mirrors_dir)
        return names_with_credentials(self.settings.framework, with_credentials(self.location), *folders)

    def results_dir_of(self, history_name: str) -> Path:
        """Where this project keeps a history's results. A project with its own benchmarks has only one history."""
        return self.results_root / history_name if self.framework else self.results_dir

    def require_device(self) -> None:
        if self.framework and self.framework.needs_gpu and not gpus():
            raise OpwatchError(
                f"{self.framework.title} needs an NVIDIA GPU, and nvidia-smi finds none on this machine."
            )

    @contextmanager
    def exclusive(self, measures: bool = True) -> Iterator[None]:
        """Every command that writes in the project does so inside this block."""
        with exclusive(self.env_dir, self.results_root):
            if Project.before_writing:
                Project.before_writing(self)
                self.use_history(self.history_name)
            self.is_measuring = measures
            try:
                yield
            finally:
                self.is_measuring = False
