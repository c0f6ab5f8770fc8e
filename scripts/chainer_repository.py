"""Git repositories made from published source archives, for the tests and the benchmark scripts."""

import shutil
import subprocess
import sys
from pathlib import Path

from packaging.version import Version

from opwatch.builds.histories.index import Index
from opwatch.project.frameworks import FRAMEWORKS
from opwatch.project.settings import Settings
from opwatch.system.python_versions import HOST_PYTHON

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent


def download_source(version: str, folder: Path) -> Path:
    index = Index(FRAMEWORKS["chainer"], Settings(), HOST_PYTHON)
    index.unpack_source(next(one for one in index.listings() if one.version == Version(version)), folder)
    return folder


class Repository:
    """Starts with one commit, which holds `source`."""

    def __init__(self, folder: Path, source: Path) -> None:
        self.folder = folder
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.egg-info", "_build_info.py"))
        self.git("init", "--quiet", "--initial-branch=trunk")
        self.git("config", "user.name", "opwatch tests")
        self.git("config", "user.email", "tests@example.invalid")
        self.first = self.commit("Import the published source")

    def git(self, *args: str) -> str:
        return subprocess.run(
            ["git", *args], cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def append(self, path: str, text: str) -> None:
        with (self.folder / path).open("a", encoding="utf-8") as stream:
            stream.write(text)

    def replace(self, path: str, old: str, new: str) -> None:
        file = self.folder / path
        text = file.read_text(encoding="utf-8")
        if old not in text:
            raise ValueError(f"{path} does not hold {old!r}")
        file.write_text(text.replace(old, new, 1), encoding="utf-8")

    def commit(self, subject: str) -> str:
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", subject)
        return self.git("rev-parse", "HEAD")
