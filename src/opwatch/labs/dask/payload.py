"""The project and revisions that travel with a job, because a worker may share no files with this machine."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from asv.config import Config
from packaging.version import Version

from ...builds.configured import AnyTarget, ConfiguredTarget
from ...builds.histories.git import GitHistory
from ...builds.histories.git_command import git
from ...builds.histories.index import kind_of
from ...builds.histories.protocol import History
from ...builds.histories.releases import ReleaseHistory
from ...builds.targets import InterpreterTarget, RevisionTarget, Target
from ...contract import CATALOGUE, PACKAGE, envvars
from ...project.project import Project
from ...system.credentials import with_credentials
from ...system.errors import OpwatchError

MAX_BENCHMARKS_MB = 100


@dataclass(frozen=True)
class PackedProject:
    # Workers need the index's credentials. They are left out of the repr, which Dask logs when a job fails.
    config: dict[str, Any] = field(repr=False)
    # The benchmark folder's files, by their paths from its parent.
    files: dict[str, bytes]
    # Those that decide which cases the suite has.
    variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, project: Project) -> "PackedProject":
        folder = project.benchmark_dir
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        if sum(path.stat().st_size for path in paths) > MAX_BENCHMARKS_MB * 10**6:
            raise OpwatchError(f"{folder} is too large to send to workers: the limit is {MAX_BENCHMARKS_MB} MB.")
        index_url = project.settings.index_url
        config = {
            **project.config_as_written,
            "opwatch": {**project.settings.model_dump(), "index_url": index_url and with_credentials(index_url)},
            "repo": project.location if project.tracks_releases else None,
            "benchmark_dir": folder.name,
        }
        files = {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths}
        return cls(config, files, {name: os.environ.get(name, "") for name in (envvars.TIER, envvars.LARGE_MB)})

    def unpack(self, folder: Path) -> Project:
        """Environments and builds stay in the folder, for the next job."""
        suite = folder / "suites" / hashlib.sha256(repr(self.files).encode()).hexdigest()[:16]
        for name, content in self.files.items():
            path = suite / name
            # A file that is already right is left alone, so that its cached bytecode stays valid.
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        config = {
            **self.config,
            **{f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")},
            "repo": self.config["repo"] or str(_repository_in(folder)),
            "benchmark_dir": str(suite / self.config["benchmark_dir"]),
        }
        return Project(Config.from_json(config))


@dataclass(frozen=True)
class PackedRevision:
    argument: str
    label: str
    commit: str
    # The commit in git's pack format. None for a release, which the worker downloads.
    pack: bytes | None
    # The release's wheel, if pip would choose another.
    wheel: Version | None = None

    @classmethod
    def of(cls, target: RevisionTarget) -> "PackedRevision":
        history, commit = target.history, target.commit
        return cls(target.argument, target.label, commit, history.pack(commit), history.unusual_wheel(commit))

    def unpack(self, folder: Path, history: History) -> RevisionTarget:
        if self.wheel and isinstance(history, ReleaseHistory):
            history.keep_to_kind(kind_of(self.wheel))
        if self.pack is None:
            return RevisionTarget(self.argument, self.label, history, self.commit)
        repository, reference = _repository_in(folder), f"refs/heads/sent-{self.commit}"
        if not (repository / reference).exists():
            git(repository, "index-pack", "--stdin", stdin=self.pack)
            # Marked as shallow, because its parents were not sent.
            with (repository / "shallow").open("a") as shallow:
                shallow.write(f"{self.commit}\n")
            git(repository, "update-ref", reference, self.commit)
        return RevisionTarget(self.argument, self.label, GitHistory(str(repository)), self.commit)


@dataclass(frozen=True)
class PackedTarget:
    code: PackedRevision | InterpreterTarget
    # The label and variables of a ConfiguredTarget.
    settings: tuple[str, dict[str, str]] | None = None

    @classmethod
    def of(cls, target: AnyTarget) -> "PackedTarget":
        if not isinstance(target, ConfiguredTarget):
            return cls(target if isinstance(target, InterpreterTarget) else _pack_revision(target))
        if target.project:
            raise OpwatchError(f"Dask workers build only this project's framework, and not {target.project.package}.")
        return cls(cls.of(target.target).code, (target.label, dict(target.variables)))

    def unpack(self, folder: Path, history: History) -> AnyTarget:
        target: Target = self.code if isinstance(self.code, InterpreterTarget) else self.code.unpack(folder, history)
        return ConfiguredTarget(target, *self.settings) if self.settings else target


_pack_revision = lru_cache(maxsize=8)(PackedRevision.of)


def _repository_in(folder: Path) -> Path:
    """The worker's git repository, which holds the commits that were sent to it."""
    git(folder, "init", "--bare", "--quiet", "commits.git")
    return folder / "commits.git"


@cache
def code_digest() -> str:
    """Identifies opwatch and its catalogue. A worker with other code would measure other work under the same names."""
    digest = hashlib.sha256()
    own = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(CATALOGUE)]
    for path in [*sorted(own), *sorted(CATALOGUE.rglob("*.py"))]:
        digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()[:12]
