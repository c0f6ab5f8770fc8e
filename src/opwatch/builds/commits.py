"""A git repository, with errors that say what to do."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asv.plugins.git import Git
from asv.util import ProcessError, check_output

from ..console import say
from ..errors import BuildError, OpwatchError, did_you_mean
from .history import UnknownRevision, descriptions


class Commits(Git):
    dvcs = "opwatch-git"

    def __init__(self, url: str, mirror_path: str) -> None:
        if not is_url(url) and not self.is_local_repo(url):
            raise OpwatchError(f"{url} is not a git repository.")
        fresh_clone = not self.is_local_repo(url) and not os.path.exists(mirror_path)
        if fresh_clone:
            _mirror(url, Path(mirror_path))
        super().__init__(url, mirror_path)
        self._pulled |= fresh_clone
        # asv assumes "master", which a checkout in CI rarely has.
        self._default_branch = "HEAD"

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def git(self, *args: str, environ: dict[str, str] | None = None) -> str:
        options = {} if environ is None else {"env": environ}
        return str(self._run_git(list(args), display_error=False, dots=False, **options)).strip()

    def pull(self) -> None:
        try:
            super().pull()
        except ProcessError as error:
            raise OpwatchError(f"Can't fetch new commits: {_last_line(error.stderr)}") from error

    def get_hash_from_name(self, name: str | None) -> str:
        name = name or self._default_branch
        # A checkout in CI often has a branch only as origin's.
        for candidate in (name, f"origin/{name}"):
            with contextlib.suppress(ProcessError):
                return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{candidate}^{{commit}}")
        raise UnknownRevision(f"Unknown revision '{name}' in {self._path}.{self._advice(name)}")

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def _advice(self, name: str) -> str:
        if self.is_shallow():
            return " The clone is shallow: run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`."
        hint = did_you_mean(name, self.git("for-each-ref", "--format=%(refname:short)").split())
        return hint or (f" Try `git fetch origin {shlex.quote(f'{name}:{name}')}`." if self.git("remote") else "")

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        with contextlib.suppress(ProcessError):
            return self.git("rev-list", "--first-parent", *shlex.split(range_spec), "--").split()
        # Resolving each end either finds origin's branch of that name, or says which end is unknown.
        ends = [self.get_hash_from_name(end) for end in range_spec.removesuffix("^!").split("..")]
        resolved = "..".join(ends) + "^!" * range_spec.endswith("^!")
        return self.git("rev-list", "--first-parent", resolved, "--").split()

    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        """Unlike asv's, this also places measured commits that no branch holds any more."""
        known = self._run_git(["rev-list", "--all", "--date-order", "--reverse"], dots=False).split()
        known += sorted(set(commits).difference(known))
        return {commit: position for position, commit in enumerate(known) if commit in commits}

    def unpack_source(self, commit: str, folder: Path) -> None:
        """Much faster than a checkout, but without submodules or git's own data."""
        with subprocess.Popen([self._git, "archive", commit], cwd=self._path, stdout=subprocess.PIPE) as git:
            try:
                with tarfile.open(fileobj=git.stdout, mode="r|") as archive:
                    archive.extractall(folder, filter="data")
            except tarfile.TarError as error:
                raise BuildError(f"its files can't be unpacked: {error}") from error

    def pack(self, commit: str) -> bytes:
        """The commit and its files in git's pack format, without its history."""
        objects = self.git("rev-list", "--objects", "--no-walk", "--no-object-names", commit)
        command = [self._git, "pack-objects", "--quiet", "--stdout"]
        return subprocess.run(
            command, cwd=self._path, input=f"{objects}\n".encode(), capture_output=True, check=True
        ).stdout

    def snapshot(self) -> str:
        """A commit of the working tree, new files included. No branch, index or file of the user's changes."""
        who = {"NAME": "opwatch", "EMAIL": "opwatch@localhost", "DATE": "2000-01-01T00:00:00Z"}
        # With a fixed author and date, the same edits give the same commit, and so the same cached build.
        environ = os.environ | {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
        with tempfile.TemporaryDirectory() as folder:
            environ["GIT_INDEX_FILE"] = os.path.join(folder, "index")
            try:
                self.git("read-tree", "HEAD", environ=environ)
                self.git("add", "--all", environ=environ)
                tree = self.git("write-tree", environ=environ)
                return self.git(
                    "commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Working tree", tree, environ=environ
                )
            except ProcessError as error:
                raise OpwatchError(f"Can't read the working tree: {_last_line(error.stderr)}") from error

    def label(self, commit: str) -> str:
        return commit[:8]

    def describe(self, commits: Sequence[str]) -> list[dict[str, Any]]:
        command = [
            self._git,
            "log",
            "--no-walk=unsorted",
            "--ignore-missing",
            "--stdin",
            "-z",
            "--format=%H%n%at%n%P%n%s",
        ]
        listed = subprocess.run(command, cwd=self._path, input="\n".join(commits).encode(), capture_output=True).stdout
        rows = (entry.split("\n", 3) for entry in listed.decode(errors="replace").split("\0") if entry)
        known = {commit: (1000 * int(date), subject, parents[: len(commit)]) for commit, date, parents, subject in rows}
        return descriptions(self, commits, [known.get(commit, (0, "", "")) for commit in commits])

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--format=%s", commit)

    def full_name(self, commit: str) -> str:
        return commit


def _mirror(url: str, path: Path) -> None:
    """Cloned aside, because half a clone would pass for a repository ever after."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    say("Cloning the repository")
    try:
        check_output(
            ["git", "clone", "--mirror", "--", url, str(partial)], timeout=None, display_error=False, dots=False
        )
    except ProcessError as error:
        raise OpwatchError(f"Can't clone {url}: {_last_line(error.stderr)}") from error
    partial.rename(path)


def is_url(location: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", location))


def _last_line(text: str) -> str:
    lines = text.strip().splitlines()
    return next((line for line in lines if line.startswith("fatal:")), lines[-1] if lines else "")
