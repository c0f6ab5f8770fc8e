"""What a worker needs of a project. It is sent, because the worker may share no files with us."""

import hashlib
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from asv.config import Config

from ..builds.build import CATALOGUE, PACKAGE
from ..builds.commits import Commits
from ..errors import OpwatchError
from ..project import RELEASES, Project

MAX_BENCHMARKS_MB = 100


@dataclass(frozen=True)
class Parcel:
    config: dict[str, Any]
    # By path, from the benchmark folder's parent.
    files: dict[str, bytes]

    @classmethod
    def of(cls, project: Project) -> "Parcel":
        folder = Path(project.conf.benchmark_dir)
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        if sum(path.stat().st_size for path in paths) > MAX_BENCHMARKS_MB * 10**6:
            raise OpwatchError(f"{folder} is too large to send to workers: the limit is {MAX_BENCHMARKS_MB} MB.")
        config = {
            **project.given,
            "opwatch": project.settings.model_dump(),
            "repo": RELEASES if project.location == RELEASES else None,
            "benchmark_dir": folder.name,
        }
        return cls(config, {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths})

    def open_in(self, folder: Path) -> Project:
        """Environments and builds stay in the folder for the next job."""
        suite = folder / "suites" / hashlib.sha256(repr(self.files).encode()).hexdigest()[:16]
        for name, content in self.files.items():
            path = suite / name
            # Left alone if it is right, so that its bytecode stays good.
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        config = {
            **self.config,
            **{f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")},
            "repo": self.config["repo"] or str(Inbox(folder).path),
            "benchmark_dir": str(suite / self.config["benchmark_dir"]),
        }
        return Project(Config.from_json(config))


class Inbox:
    """A worker's git repository. It holds the commits that were sent, each without its history."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "commits.git"
        self._git("init", "--bare", "--quiet", str(self.path))

    def receive(self, commit: str, pack: bytes) -> None:
        reference = self.path / "refs" / "heads" / f"sent-{commit}"
        if not reference.exists():
            self._git("index-pack", "--stdin", data=pack)
            with (self.path / "shallow").open("a") as shallow:
                shallow.write(f"{commit}\n")
            self._git("update-ref", f"refs/heads/{reference.name}", commit)

    def history(self) -> Commits:
        return Commits(str(self.path), str(self.path))

    def _git(self, *args: str, data: bytes = b"") -> None:
        done = subprocess.run(["git", "--git-dir", str(self.path), *args], input=data, capture_output=True)
        if done.returncode != 0:
            raise OpwatchError(f"`git {args[0]}` failed: {done.stderr.decode(errors='replace').strip()}")


@cache
def code_digest() -> str:
    """Of opwatch and its catalogue. A worker with other code would measure something else under the same names."""
    digest = hashlib.sha256()
    own = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(CATALOGUE)]
    for path in [*sorted(own), *sorted(CATALOGUE.rglob("*.py"))]:
        digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()[:12]
