"""Reads from a commit's diff which code it edits. That only guides a search, so it may err either way."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...builds.histories.protocol import History
from ...model.footprint import Edit, Place
from .outline import Effect, Outline


def read_edits(history: History, commits: Sequence[str], package: str) -> dict[str, Edit]:
    """What each commit after the first edits in the package. A commit that edits none of its files is left out."""
    edits: dict[str, Edit] = {}
    for edited in history.edited_files(commits, lambda path: _imported_as(path, package) is not None):
        file, before, after = str(_imported_as(edited.path, package)), _outline(edited.before), _outline(edited.after)
        edit = edits.setdefault(edited.commit, Edit(set(), set()))
        edit.places.update(_differences(file, before, after))
        edit.introduced.update(_introduced(file, before, after))
    return edits


def _imported_as(path: str, package: str) -> str | None:
    """A repository may keep its package in a folder such as src/."""
    parts = path.split("/")
    starts = [at for at, part in enumerate(parts) if part in (package, f"{package}.py")]
    # In project/project/core.py, the package is the inner folder.
    start = next((at for at in starts if at + 1 not in starts), None)
    return "/".join(parts[start:]) if start is not None and path.endswith(".py") else None


# A file's new version is the old one of its next edit.
@lru_cache(maxsize=128)
def _outline(source: bytes) -> Outline:
    return Outline.of_any(source)


def _differences(file: str, before: Outline, after: Outline) -> Iterator[Place]:
    for name in before.functions_unlike(after):
        yield Place(file, name.rpartition(".")[2])
        if name not in before.definitions or name not in after.definitions:
            # It may replace an inherited method, or one of the same name that is defined elsewhere.
            yield Place(file)
    old, new = set(before.statements), set(after.statements)
    on_both_sides = {name for one in old for name in one.binds} & {name for one in new for name in one.binds}
    for statement in old ^ new:
        if statement.effect == Effect.IMPORTS:
            yield from (Place(name=name) for name in statement.binds & on_both_sides)
        elif statement.effect != Effect.DEFINES:
            yield Place(file)
            # A patch names what it changes.
            names = statement.binds | (statement.mentions if statement.effect == Effect.ANYTHING else frozenset())
            yield from (Place(name=name.strip("'")) for name in names)


def _introduced(file: str, before: Outline, after: Outline) -> Iterator[Place]:
    if not before.statements:
        yield Place(file)
    for name in before.functions_unlike(after) & after.definitions.keys():
        if name not in before.definitions:
            yield Place(file, name.rpartition(".")[2])
        old, new = (
            {word for one in side.definitions.get(name, ()) for word in one.mentions} for side in (before, after)
        )
        yield from (Place(name=word) for word in new - old)
    for statement in set(after.statements) - set(before.statements):
        yield from (Place(name=word) for word in statement.mentions)
