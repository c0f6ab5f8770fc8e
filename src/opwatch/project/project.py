"""A project: an asv config, with its settings validated and its paths resolved."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from asv.config import Config

from ..system.errors import OpwatchError
from ..system.hardware import gpus
from ..system.lock import exclusive
from .frameworks import FRAMEWORKS
from .location import RELEASES, is_path
from .settings import Settings, validate_asv_keys

PLUGIN = ".opwatch.plugin"
FOLDER_KEYS = ("benchmark_dir", "env_dir", "results_dir", "html_dir")


class Project:
    """As in asv, the paths in the config are relative to the working folder."""

    def __init__(
        self, conf: Config, repo: str | None = None, started_in: Path | None = None, options: Sequence[str] = ()
    ) -> None:
        # The round trip through JSON joins an escaped emoji, which asv's parser leaves as two surrogates.
        self.config_as_written: dict[str, Any] = json.loads(json.dumps(vars(conf)))
        vars(conf).update(self.config_as_written)
        self.settings = Settings.of(conf)
        validate_asv_keys(conf)
        # None for a project that has its own benchmarks instead of the operator suite.
        self.framework = FRAMEWORKS.get(self.settings.framework or "")
        # The folder that the user ran the command in.
        self.started_in = started_in or Path.cwd()
        # The command-line options that select this project again, for the commands that reports print.
        self.options = (*(["--framework", self.framework.name] if self.framework else []), *options)
        self.accepted_file = Path(self.settings.accepted).absolute()

        location = repo or str(conf.repo)
        self.location = conf.repo = str(Path(location).expanduser().resolve()) if is_path(location) else location
        for key in FOLDER_KEYS:
            setattr(conf, key, os.path.abspath(getattr(conf, key)))
        self.results_root = Path(conf.results_dir)
        if self.framework:
            conf.environment_type = conf.environment_type or "virtualenv"
            conf.results_dir = os.path.join(conf.results_dir, self.history_name)
            conf.html_dir = os.path.join(conf.html_dir, self.history_name)
        self.benchmark_dir = Path(conf.benchmark_dir)
        self.env_dir = Path(conf.env_dir)
        self.results_dir = Path(conf.results_dir)
        self.html_dir = Path(conf.html_dir)
        self.branches: list[str | None] = conf.branches
        self.conf = conf

    @property
    def package(self) -> str:
        """The import name of the code under test."""
        return self.framework.name if self.framework else str(self.conf.project).lower().replace("-", "_")

    @property
    def history_name(self) -> str:
        """The name of this history's folder, under `results/` and `html/`."""
        framework = self.settings.framework
        if self.settings.history or self.location == RELEASES:
            return self.settings.history or str(framework)
        location = self.location.rstrip("/").removesuffix(".git")
        name = re.sub(r"\W+", "_", unquote(re.split(r"[/\\:]", location)[-1]))
        return f"{framework}-{name}-{hashlib.sha256(os.fsencode(location)).hexdigest()[:6]}"

    def results_dir_of(self, history_name: str) -> Path:
        """Where this project keeps a history's results. A project with its own benchmarks has only one history."""
        return self.results_root / history_name if self.framework else self.results_dir

    def require_device(self) -> None:
        if self.framework and self.framework.needs_gpu and not gpus():
            raise OpwatchError(
                f"{self.framework.title} needs an NVIDIA GPU, and nvidia-smi finds none on this machine."
            )

    def exclusive(self) -> AbstractContextManager[None]:
        return exclusive(self.env_dir, self.results_root)
