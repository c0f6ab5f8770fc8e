"""The commits of a git repository. Ranges follow first parents."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from ...model.steps import Revision
from ...project.location import is_git_repository, is_url
from ...system.errors import BuildError, OpwatchError
from . import git_edits, git_files, git_names
from .commit_graph import Commit, CommitGraph
from .git_command import GitError, commits_named, config_value, git, shared_git_dir
from .mirrors import Remote, clone_mirror, fetch_named, update_mirror
from .protocol import EditedFile, UnknownRevision
from .ranges import names_in
from .submodules import Part, parts_of
from .working_tree import commit_working_tree


class GitHistory:
    # Not "master" as in asv, because a checkout in CI rarely has that branch.
    default_branch = "HEAD"

    def __init__(self, location: str, mirror: Path | None = None) -> None:
        """A repository at a URL is cloned into `mirror` when it is first used. Submodules are fetched beside it."""
        self._remote = Remote.at(location) if is_url(location) else None
        self._location = self._remote.url if self._remote else location
        self._mirror = mirror
        self._has_fetched = False
        self._asked_for: set[str] = set()

    @cached_property
    def path(self) -> Path:
        if self._mirror and self._remote:
            if not self._mirror.exists():
                clone_mirror(self._remote, self._mirror)
                self._has_fetched = True
            return self._mirror
        if not is_git_repository(self._location):
            raise OpwatchError(f"{self._location} is not a git repository.")
        return Path(self._location)

    @cached_property
    def _graph(self) -> CommitGraph:
        return CommitGraph(self.path)

    def fetch(self) -> None:
        # A mirror that does not exist yet will be up to date once it is cloned.
        if self._remote and self._mirror and self._mirror.exists() and not self._has_fetched:
            update_mirror(self._remote, self._mirror)
            self._graph = CommitGraph(self.path)
        self._has_fetched = True

    def _fetch_names_in(self, range_spec: str) -> None:
        """A mirror has only branches and tags. A run that pulls fetches anything else that it names."""
        if self._remote and self.path == self._mirror and self._has_fetched:
            for name in set(names_in(range_spec)) - self._asked_for:
                if fetch_named(self._remote, self.path, name):
                    self._graph = CommitGraph(self.path)
                self._asked_for.add(name)

    def limitation(self) -> str | None:
        is_shallow = git_names.is_shallow(self.path)
        return "the clone is shallow, and `git fetch --unshallow` brings older commits" if is_shallow else None

    def resolve(self, name: str | None) -> str:
        self._fetch_names_in(name or "")
        return git_names.resolve(self.path, name or self.default_branch)

    def in_range(self, range_spec: str) -> list[str]:
        self._fetch_names_in(range_spec)
        return git_names.list_range(self.path, range_spec or self.default_branch)

    def on_branch(self, branch: str | None) -> list[str]:
        return self.in_range(git_names.branch_ref(self.path, branch or self.default_branch))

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
        refs = git(self.path, "for-each-ref", "--sort=taggerdate", "--format=%(refname)", "refs/tags").split()
        return {ref.removeprefix("refs/tags/"): commit for ref, commit in commits_named(self.path, refs).items()}

    def name(self, commit: str) -> str:
        return commit

    def label(self, commit: str) -> str:
        return commit[:8]

    def nickname(self, commit: str) -> str | None:
        return self._nicknames.get(commit)

    @cached_property
    def _nicknames(self) -> dict[str, str]:
        lines = git(self.path, "name-rev", "--all", "--exclude=remotes/*").splitlines()
        rows = (line.partition(" ") for line in lines)
        return {commit: name.removeprefix("tags/") for commit, _, name in rows if name != "undefined"}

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

    def edited_files(self, commits: Sequence[str], is_wanted: Callable[[str], bool]) -> Iterator[EditedFile]:
        return git_edits.edited_files(self.path, commits, is_wanted)

    def unusual_wheel(self, commit: str) -> None:
        return None

    def published_version(self, commit: str) -> None:
        return None

    def unpack_source(self, commit: str, folder: Path, needed: Sequence[Path] = ()) -> None:
        """Much faster than a checkout, but without git's own data."""
        with self._parts(commit) as parts:
            git_files.unpack(parts, folder, needed)

    def check_out(self, commit: str, folder: Path) -> None:
        with self._parts(commit) as parts:
            git_files.check_out(parts, folder)

    def move_checkout(self, commit: str, folder: Path) -> None:
        """Like `check_out`, for a folder that holds another commit with the same submodules. It writes what differs."""
        with self._parts(commit) as parts:
            git_files.move(parts, folder)

    def files(self, commit: str) -> dict[str, git_files.Blob]:
        with self._parts(commit) as parts:
            return git_files.list_files(parts)

    def pack(self, commit: str) -> bytes:
        with self._parts(commit) as parts:
            return git_files.pack(parts)

    @contextlib.contextmanager
    def _parts(self, commit: str) -> Iterator[list[Part]]:
        """The commit and its submodules. If git fails while they are in use, that is a failure of this build."""
        remote = self._remote or Remote.at(config_value(self.path, "remote.origin.url") or str(self.path.absolute()))
        downloads = (
            self._mirror.with_name("submodules") if self._mirror else shared_git_dir(self.path) / "opwatch-submodules"
        )
        try:
            yield list(parts_of(Part(Path(), self.path, commit, remote), downloads))
        except GitError as error:
            raise BuildError(f"git can't read its files: {error}") from error

    def commit_working_tree(self) -> str:
        try:
            return commit_working_tree(self.path)
        except GitError as error:
            raise OpwatchError(f"Can't read the working tree: {error}") from error
