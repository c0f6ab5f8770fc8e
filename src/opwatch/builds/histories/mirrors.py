"""Local copies of repositories at URLs. A URL's credentials are given to each git call, and are never stored."""

import contextlib
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from ...system.console import say
from ...system.errors import OpwatchError
from .git_command import GitError, commits_named, git

# The credentials end at the last @ before the host. After a colon that starts no port number, they may hold a slash.
_WITH_CREDENTIALS = re.compile(r"(\w[\w+]*://)([^/]*|[^/:@\[]*:(?!\d*/)[^@]*)@([^/]*)(.*)", re.DOTALL)
# Not `refs/*`, which on GitHub holds every pull request that was ever opened.
_OTHERS_BRANCHES = "+refs/remotes/*:refs/remotes/*"
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", _OTHERS_BRANCHES)


@dataclass(frozen=True)
class Remote:
    # Without credentials, so it is safe to store and to show.
    url: str
    # The scheme and host that the credentials are for.
    site: str = ""
    credentials: str = field(default="", repr=False)

    @classmethod
    def at(cls, url: str) -> "Remote":
        match = _WITH_CREDENTIALS.fullmatch(url)
        if match is None:
            return cls(url)
        scheme, credentials, host, path = match.groups()
        if "ssh" in scheme:
            # The user is part of the address, and ssh takes no password from a URL.
            return cls(f"{scheme}{credentials.partition(':')[0]}@{host}{path}")
        return cls(scheme + host + path, scheme + host, credentials)

    def beside(self, url: str) -> "Remote":
        """Another repository. If it is on the same site and has no credentials of its own, it gets these."""
        other = Remote.at(url)
        is_same_site = self.credentials and not other.credentials and url.startswith(f"{self.site}/")
        return Remote(url, self.site, self.credentials) if is_same_site else other

    def git(self, folder: Path, *args: str) -> str:
        """Run a command that reaches this repository by its `url`."""
        options = []
        if self.credentials:
            escaped = re.sub(r"[=/@#?]", lambda match: f"%{ord(match[0]):02X}", self.credentials)
            options += ["-c", f"url.{self.site.replace('://', f'://{escaped}@')}/.insteadOf={self.site}/"]
        if ":" in self.credentials:
            # A credential helper would be told to store the password.
            options += ["-c", "credential.helper="]
        try:
            return git(folder, *options, *args)
        except GitError as error:
            raise GitError(self._without_credentials(str(error))) from None

    def _without_credentials(self, message: str) -> str:
        message = re.sub(r"://[^/]*@", "://", message) if self.credentials else message
        secret = self.credentials.partition(":")[2] or self.credentials
        for spelling in filter(None, (secret, unquote(secret))):
            message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", message)
        return message


def clone_mirror(remote: Remote, path: Path) -> None:
    """Clone under another name first, so that an interrupted clone is never mistaken for a complete one."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    say("Cloning the repository")
    try:
        options = ("--bare", "--origin=origin", f"--config=remote.origin.fetch={_OTHERS_BRANCHES}")
        remote.git(path.parent, "clone", *options, "--", remote.url, partial.name)
    except GitError as error:
        raise OpwatchError(f"Can't clone {remote.url}: {error}") from error
    partial.rename(path)


def update_mirror(remote: Remote, path: Path) -> None:
    say("Fetching new commits")
    try:
        remote.git(path, "fetch", "--prune", "--", remote.url, *_BRANCHES_AND_TAGS)
        # A fetch does not follow a default branch that was renamed.
        if not commits_named(path, ["HEAD"]):
            listed = remote.git(path, "ls-remote", "--symref", "--", remote.url, "HEAD")
            if default := re.match(r"ref: (refs/\S+)", listed):
                git(path, "symbolic-ref", "HEAD", default[1])
    except GitError as error:
        raise OpwatchError(f"Can't fetch new commits: {error}") from error


def fetch_named(remote: Remote, path: Path, name: str) -> bool:
    """Fetch what is no branch or tag: a ref such as `pull/12/head`, or a full hash. Returns whether it did."""
    ref = f"refs/{name.removeprefix('refs/')}"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name):
        refspec, places = name, [name]
    elif re.fullmatch(r"refs/(?!heads/|tags/|remotes/)\w[\w.-]*/[\w./-]+", ref):
        refspec, places = f"+{ref}:{ref}", [f"refs/{kind}/{name}" for kind in ("heads", "tags", "remotes")]
    else:
        return False
    if commits_named(path, places):
        return False
    try:
        remote.git(path, "fetch", "--no-tags", "--", remote.url, refspec)
    except GitError as error:
        # An earlier copy may be out of date. Without one, the caller finds that the name is unknown.
        if commits_named(path, [ref]):
            raise OpwatchError(f"Can't fetch {name}: {error}") from error
        return False
    return True


def fetch_commit(remote: Remote, path: Path, commit: str) -> None:
    """Bring one commit into the bare repository at `path`, which is made if need be. Raises GitError."""
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--bare", "--quiet")
    # Not every server hands out a commit by its hash.
    with contextlib.suppress(GitError):
        remote.git(path, "fetch", "--", remote.url, f"+{commit}:refs/kept/{commit}")
    if not commits_named(path, [commit]):
        remote.git(path, "fetch", "--tags", "--", remote.url, "+refs/heads/*:refs/heads/*")
    if not commits_named(path, [commit]):
        raise GitError("it does not have that commit")
