"""A project: an asv config, with its settings validated and its paths resolved."""

import copy
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asv.config import Config
from packaging.utils import canonicalize_name
from platformdirs import user_cache_path

from ..system.credentials import protect
from ..system.errors import OpwatchError
from ..system.nvml import gpus
from .config_secrets import remember_config_secrets
from .frameworks import FRAMEWORKS, Package
from .location import NIGHTLIES, RELEASES, git_history_name, is_on_index, local_folder, protect_links
from .release_sources import name_to_read
from .settings import Settings, validate_asv_keys

PLUGIN = ".opwatch.plugin"
FOLDER_KEYS = ("benchmark_dir", "env_dir", "results_dir", "html_dir")


class Project:
    """The paths in the config start at `folder`, by default the working folder. Here, and in `conf`, they are absolute.

    URLs are held without their credentials, except in `config_as_written`.
    """

    def __init__(
        self, conf: Config, repo: str | None = None, folder: Path | None = None, options: Sequence[str] = ()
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
        # The framework whose operators a user's own work runs, which need not be the code under test.
        self.framework_in_use = self.settings.framework
        # The command-line options that select this project again, for the commands that reports print.
        self.options = (*(["--framework", self.framework.name] if self.framework else []), *options)
        # None if the config was not read from a file by us.
        self.config_file: Path | None = None
        # pip requirements that both sides get, in the same versions. Set it before any environment is opened.
        self.extra_packages: tuple[str, ...] = ()
        # Likewise, for the packages that nobody has named, but that a user's own work imports.
        self.imported_packages: tuple[str, ...] = ()
        # The revisions and ranges on the command line. Set it before the history is opened.
        self.revisions_typed: Sequence[str] = ()
        # Links are followed first, so that ".." means what it does to asv, which changes to this folder.
        self.config_folder = (folder or Path()).resolve()
        self.accepted_file = self.config_folder / self.settings.accepted

        # The config's credentials also serve a --repo that names the same repository without any.
        configured = protect(str(conf.repo), replace=not repo)
        location = protect(repo) if repo else configured
        repository = local_folder(location, self.config_folder)
        self.location = conf.repo = str(repository.resolve()) if repository else location
        if self.is_library and is_on_index(self.location):
            raise OpwatchError(f"`repo` must be the git repository of {self.package}, and not '{self.location}'.")
        for key in FOLDER_KEYS:
            setattr(conf, key, os.path.abspath(self.config_folder / getattr(conf, key)))
        conf.env_dir = _here_or_in_cache(conf.env_dir)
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
        self.limits_threads = self.framework is not None
        self.use_history(self._find_history_name())

    @property
    def package(self) -> str:
        """The name of the code under test. It is empty if the sides are whole environments."""
        if self.is_any_package:
            return canonicalize_name(self.distribution)
        return self.settings.package or self.settings.framework or str(self.conf.project).lower().replace("-", "_")

    @property
    def is_any_package(self) -> bool:
        """Whether uv makes its environments, and a user's own work takes the place of benchmarks."""
        return self.framework is None and self.settings.distribution is not None

    @property
    def released(self) -> Package | None:
        """What the package index is asked for. None for a plain asv project."""
        return Package(self.package, self.distribution) if self.is_any_package else self.framework

    def for_releases_of(self, distribution: str) -> "Project":
        """The same folders and options, with another package under test."""
        other = copy.copy(self)
        update = {"framework": None, "package": None, "index_url": None, "distribution": distribution}
        other.framework, other.settings, other.location = None, self.settings.model_copy(update=update), RELEASES
        other.results_dir = self.results_root / other.package
        other.options = ("--package", distribution, *self.options_without("--framework", "--package", "--repo"))
        return other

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
        """None if opwatch does not limit them."""
        return self.settings.threads if self.limits_threads else None

    @property
    def tracks_releases(self) -> bool:
        """Whether its revisions come from the package index. Nightlies do too."""
        return self.released is not None and is_on_index(self.location)

    @property
    def lacks_companions(self) -> bool:
        """Whether it builds commits of a framework whose releases come with other packages, such as torchvision."""
        return bool(self.framework and self.framework.companion_names) and not (self.tracks_releases or self.is_library)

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
        return (*self.options_without("--repo"), "--repo", location)

    def options_without(self, *flags: str) -> tuple[str, ...]:
        pairs = zip(self.options[::2], self.options[1::2], strict=True)
        return tuple(word for pair in pairs if pair[0] not in flags for word in pair)

    @property
    def distribution(self) -> str:
        """The name of the code under test on the package index."""
        return self.settings.distribution or (self.framework.distribution if self.framework else "")

    @property
    def plain_history_name(self) -> str:
        """The history's name, unless releases from another index or distribution already have that."""
        # A plain asv project's mirror has this word in its folder's name.
        owner = self.package if self.released else "None"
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

    def results_dir_of(self, history_name: str) -> Path:
        """Where this project keeps a history's results. A project with its own benchmarks has only one history."""
        return self.results_root / history_name if self.framework else self.results_dir

    def require_device(self) -> None:
        if self.framework and self.framework.needs_gpu and not gpus():
            raise OpwatchError(
                f"{self.framework.title} needs an NVIDIA GPU, and this machine has none that the driver lists."
            )


def _here_or_in_cache(env_dir: str) -> str:
    """All that it holds can be made again, so it need not be in a checkout that is read-only or another user's."""
    nearest = next(one for one in (Path(env_dir), *Path(env_dir).parents) if os.path.exists(one))
    if os.access(nearest, os.W_OK):
        return env_dir
    return str(user_cache_path("opwatch") / "projects" / hashlib.sha256(os.fsencode(env_dir)).hexdigest()[:16])
