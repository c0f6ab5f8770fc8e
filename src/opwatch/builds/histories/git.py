"""The commits of a git repository. Ranges follow first parents."""

import contextlib
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from asv.plugins.git import Git

from ...model.steps import Revision
from ...project.location import is_git_repository, is_url
from ...system.console import say
from ...system.errors import BuildError, OpwatchError
from ...system.text import did_you_mean
from .commit_graph import Commit, CommitGraph
from .git_command import GitError, git, git_bytes
from .protocol import UnknownRevision


class GitHistory:
    # Not "master" as in asv, because a checkout in CI rarely has that branch.
    default_branch = "HEAD"

    def __init__(self, location: str, mirror: Path | None = None) -> None:
        """A repository at a URL is cloned into `mirror` when it is first used."""
        self._location = location
        self._mirror = mirror
        self._has_fetched = False

    @cached_property
    def path(self) -> Path:
        if self._mirror and is_url(self._location):
            if not self._mirror.exists():
                _clone_mirror(self._location, self._mirror)
            return self._mirror
        if not is_git_repository(self._location):
            raise OpwatchError(f"{self._location} is not a git repository.")
        return Path(self._location)

    @cached_property
    def _graph(self) -> CommitGraph:
        return CommitGraph(self.path)

    def fetch(self) -> None:
        # A mirror that does not exist yet will be up to date once it is cloned.
        if self._mirror and self._mirror.exists() and is_url(self._location) and not self._has_fetched:
            say("Fetching new commits")
            try:
                git(self._mirror, "fetch", "origin")
            except GitError as error:
                raise OpwatchError(f"Can't fetch new commits: {error}") from error
            self._graph = CommitGraph(self.path)
        self._has_fetched = True

    def limitation(self) -> str | None:
        return "the clone is shallow, and `git fetch --unshallow` brings older commits" if self._is_shallow else None

    @property
    def _is_shallow(self) -> bool:
        return git(self.path, "rev-parse", "--is-shallow-repository") == "true"

    def resolve(self, name: str | None) -> str:
        name = name or self.default_branch
        # A checkout in CI often has a branch only as origin's.
        for candidate in (name, f"origin/{name}"):
            with contextlib.suppress(GitError):
                return git(self.path, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{candidate}^{{commit}}")
        raise UnknownRevision(f"Unknown revision '{name}' in {self.path}.{self._advice_for_unknown(name)}")

    def _advice_for_unknown(self, name: str) -> str:
        if self._is_shallow:
            return " The clone is shallow: run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`."
        if hint := did_you_mean(name, git(self.path, "for-each-ref", "--format=%(refname:short)").split()):
            return hint
        return f" Try `git fetch origin {shlex.quote(f'{name}:{name}')}`." if git(self.path, "remote") else ""

    def in_range(self, range_spec: str) -> list[str]:
        with contextlib.suppress(GitError):
            return git(self.path, "rev-list", "--first-parent", *shlex.split(range_spec), "--").split()
        # Resolving each end either finds origin's branch of that name, or says which end is unknown.
        ends = [self.resolve(end) for end in range_spec.removesuffix("^!").split("..")]
        resolved = "..".join(ends) + "^!" * range_spec.endswith("^!")
        return git(self.path, "rev-list", "--first-parent", resolved, "--").split()

    def on_branch(self, branch: str | None) -> list[str]:
        return self.in_range(branch or self.default_branch)

    def newer_than(self, known: Collection[str], branches: Sequence[str | None]) -> list[str]:
        each_branch = (takewhile(lambda commit: commit not in known, self.on_branch(branch)) for branch in branches)
        return list(dict.fromkeys(commit for commits in each_branch for commit in commits))

    def positions(self, commits: Collection[str]) -> dict[str, int]:
        return self._graph.positions(commits)

    def is_ancestor(self, old: str, new: str) -> bool:
        return self._graph.is_ancestor(old, new)

    def fork_point(self, old: str, new: str) -> str | None:
        return self._graph.fork_point(old, new)

    def tags(self) -> dict[str, str]:
        # The starred field is the commit behind an annotated tag. It is empty for a plain tag.
        fields = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
        rows = map(str.split, git(self.path, "for-each-ref", "--sort=taggerdate", fields, "refs/tags").splitlines())
        targets = {row[0]: row[-1] for row in rows}
        queries = "".join(f"{target}^{{commit}}\n" for target in targets.values()).encode()
        commits = git(self.path, "cat-file", "--batch-check=%(objectname)", stdin=queries).splitlines()
        return {tag: commit for tag, commit in zip(targets, commits, strict=True) if not commit.endswith("missing")}

    def name(self, commit: str) -> str:
        return commit

    def label(self, commit: str) -> str:
        return commit[:8]

    def nickname(self, commit: str) -> str | None:
        with contextlib.suppress(GitError):
            found = git(self.path, "name-rev", "--name-only", "--exclude=remotes/*", "--no-undefined", commit)
            return found.removeprefix("tags/") or None
        return None

    def subject(self, commit: str) -> str:
        return self._existing(commit).subject

    def date(self, commit: str) -> int:
        return self._existing(commit).date

    def _existing(self, commit: str) -> Commit:
        if found := self._graph.get(commit):
            return found
        raise UnknownRevision(f"{self.path} does not have the commit {commit}.")

    def describe(self, commits: Sequence[str]) -> list[Revision]:
        self._graph.load(commits)
        revisions = []
        for commit, previous in zip(commits, [None, *commits], strict=False):
            found = self._graph.get(commit) or Commit(order=0, parents=(), date=0, subject="", is_gone=True)
            revisions.append(
                Revision(
                    id=commit,
                    name=commit,
                    label=self.label(commit),
                    date=found.date,
                    subject=found.subject,
                    follows=found.parents[:1] == (previous,),
                    is_gone=found.is_gone,
                )
            )
        return revisions

    def published_version(self, commit: str) -> None:
        return None

    def unpack_source(self, commit: str, folder: Path) -> None:
        """Much faster than a checkout, but without submodules or git's own data."""
        with subprocess.Popen(["git", "archive", commit], cwd=self.path, stdout=subprocess.PIPE) as process:
            try:
                with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
                    archive.extractall(folder, filter="data")
            except tarfile.TarError as error:
                raise BuildError(f"its files can't be unpacked: {error}") from error

    def check_out(self, commit: str, folder: Path) -> None:
        Git(str(self.path), str(self.path)).checkout(str(folder), commit)

    def pack(self, commit: str) -> bytes:
        """The commit and its files in git's pack format, without its history."""
        objects = git_bytes(self.path, "rev-list", "--objects", "--no-walk", "--no-object-names", commit)
        return git_bytes(self.path, "pack-objects", "--quiet", "--stdout", stdin=objects)

    def commit_working_tree(self) -> str:
        """Commit the working tree, new files included, without changing any branch, the index or any file."""
        # With a fixed author and date, the same edits give the same commit, and so reuse the cached build.
        who = {"NAME": "opwatch", "EMAIL": "opwatch@localhost", "DATE": "2000-01-01T00:00:00Z"}
        variables = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
        with tempfile.TemporaryDirectory() as folder:
            variables["GIT_INDEX_FILE"] = str(Path(folder, "index"))
            try:
                git(self.path, "read-tree", "HEAD", variables=variables)
                git(self.path, "add", "--all", variables=variables)
                tree = git(self.path, "write-tree", variables=variables)
                options = ("--no-gpg-sign", "-p", "HEAD", "-m", "Working tree")
                return git(self.path, "commit-tree", *options, tree, variables=variables)
            except GitError as error:
                raise OpwatchError(f"Can't read the working tree: {error}") from error


def _clone_mirror(url: str, path: Path) -> None:
    """Clone under another name first, so that an interrupted clone is never mistaken for a complete one."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    say("Cloning the repository")
    try:
        git(path.parent, "clone", "--mirror", "--", url, partial.name)
    except GitError as error:
        raise OpwatchError(f"Can't clone {url}: {error}") from error
    partial.rename(path)
