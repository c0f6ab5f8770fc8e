"""Reads the names of revisions. Where a name can mean two commits, git picks one of them, and we refuse to."""

import contextlib
import re
import shlex
from pathlib import Path

from ...system.errors import OpwatchError
from ...system.text import did_you_mean
from .git_command import GitError, commits_named, git
from .protocol import UnknownRevision

# Where git looks for a name.
_PLACES = ("refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD")
# A shorter name, such as the tag 2024, starts some commit's hash by chance.
_SHORTEST_LIKELY_HASH = 7
# An end follows the start of a word, a caret there, or the dots. It stops at the dots or at a suffix such as `^!`.
_END_OF_RANGE = re.compile(r"(^\^?|\.\.\.?)(?![\^.])((?:(?!\.\.|\^[!@-]).)+)")


class AmbiguousRevision(OpwatchError):
    pass


def is_shallow(path: Path) -> bool:
    return git(path, "rev-parse", "--is-shallow-repository") == "true"


def resolve(path: Path, expression: str) -> str:
    """The commit that a name means. It may end in git's suffixes, such as `~3`."""
    query = f"{_spelled_out(path, expression)}^{{commit}}"
    with contextlib.suppress(GitError):
        # For `^name` git prints a caret and a hash, which is no commit.
        if (commit := git(path, "rev-parse", "--verify", "--quiet", "--end-of-options", query)).isalnum():
            return commit
    raise UnknownRevision(f"Unknown revision '{expression}' in {path}.{_advice_for_unknown(path, expression)}")


def list_range(path: Path, range_spec: str) -> list[str]:
    """The commits of a range along first parents, the newest first."""
    try:
        words = shlex.split(range_spec)
    except ValueError:
        words = range_spec.split()  # The name of a branch may hold a quote.
    count = words.index("--") if "--" in words else len(words)
    expressions = []

    def spell_out(match: re.Match[str]) -> str:
        expressions.append(match[2])
        return match[1] + _spelled_out(path, match[2])

    revisions = [word if word.startswith("-") else _END_OF_RANGE.sub(spell_out, word) for word in words[:count]]
    try:
        return git(path, "rev-list", "--first-parent", *revisions, "--", *words[count + 1 :]).split()
    except GitError as error:
        for expression in expressions:
            resolve(path, expression)  # This says which end is unknown.
        raise UnknownRevision(f"Can't read the range '{range_spec}': {error}") from error


def branch_ref(path: Path, branch: str) -> str:
    """For a name that is known to be a branch, so that a tag of the same name does not matter."""
    refs = [] if branch == "HEAD" else [f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"]
    return next(iter(commits_named(path, refs)), branch)


def _spelled_out(path: Path, expression: str) -> str:
    """Raises AmbiguousRevision."""
    name = re.split(r"[~^:]|@\{", expression)[0]
    if name in ("", "@", "HEAD") or re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name):
        return expression
    at_origin = f"refs/remotes/origin/{name}"
    meanings = commits_named(path, [*(place.format(name) for place in _PLACES), at_origin])
    # A checkout in CI often has a branch only as origin's. A local branch of that name hides it.
    if f"refs/heads/{name}" in meanings:
        meanings.pop(at_origin, None)
    if re.fullmatch(r"[0-9a-f]{4,}", name) and (not meanings or len(name) >= _SHORTEST_LIKELY_HASH):
        meanings |= commits_named(path, git(path, "rev-parse", f"--disambiguate={name}").split())
    if not meanings and len(tags := _tags_of_release(path, name)) == 1:
        return tags[0] + expression[len(name) :]
    if len(set(meanings.values())) > 1:
        choices = " or ".join(f"{one} ({commit[:8]})" if one != commit else one for one, commit in meanings.items())
        raise AmbiguousRevision(f"'{name}' is ambiguous in {path}. Write {choices}.")
    return at_origin + expression[len(name) :] if list(meanings) == [at_origin] else expression


def _tags_of_release(path: Path, name: str) -> list[str]:
    """For 1.2.0, tags such as v1.2.0, mylib-1.2.0 and rel_1_2_0. The usual spelling hides the others."""
    if not re.fullmatch(r"\d+(\.\w+)+", name):
        return []
    tags = git(path, "for-each-ref", "--format=%(refname)", "refs/tags").split()
    spelling = re.compile(r"\D*" + "[._-]".join(name.split(".")))
    return [tag for tag in tags if tag == f"refs/tags/v{name}"] or list(filter(spelling.fullmatch, tags))


def _advice_for_unknown(path: Path, name: str) -> str:
    if is_shallow(path):
        return " The clone is shallow: run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`."
    if hint := did_you_mean(name, git(path, "for-each-ref", "--format=%(refname:short)").split()):
        return hint
    wanted = f"pull/{name[1:]}/head" if re.fullmatch(r"#\d+", name) else name
    if git(path, "rev-parse", "--is-bare-repository") == "true":
        # It is probably our mirror, which fetches by itself.
        return f" On GitHub, that pull request is {wanted}." if wanted != name else ""
    return f" Try `git fetch origin {shlex.quote(f'{wanted}:{wanted}')}`." if git(path, "remote") else ""
