"""Reads from a commit's diff which code it edits. That only guides a search, so it may err either way."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...builds.histories.protocol import History
from ...builds.source.recipes.recipe import PROJECT_FILES, matches
from ...model.footprint import Edit, EditedFunction, Place
from .outline import Effect, Outline

# A change to one of these may mean hours of compiling, and no trace says which cases it reaches.
_COMPILED_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".inc", ".S", ".m", ".mm", ".f", ".f90", ".rs"),
    *(".pyx", ".pxd", ".pxi", ".src", ".in", ".cmake", "CMakeLists.txt", "meson.build"),
)
_NEVER_RUN = (".md", ".rst", ".pyi")


def read_edits(history: History, commits: Sequence[str], package: str) -> dict[str, Edit]:
    """What each commit after the first edits in the package's Python and data. One that edits none is left out."""
    edits: dict[str, Edit] = {}
    for edited in history.edited_files(commits, lambda path: _is_readable(path, package)):
        edit, may_run = edits.setdefault(edited.commit, Edit(set(), set())), not _is_test(edited.path)
        if not edited.path.endswith(".py"):
            edit.is_indirect |= may_run
            continue
        file, before, after = str(_imported_as(edited.path, package)), _outline(edited.before), _outline(edited.after)
        edit.places.update(_differences(file, before, after))
        edit.introduced.update(_introduced(file, before, after))
        for name in before.functions_unlike(after) if may_run else ():
            line = after.definitions[name][0].first_line if name in after.definitions else 0
            edit.functions.append(EditedFunction(file, line, name))
        # A file that can't be parsed has an empty outline, and would only fail.
        can_import = bool(after.lines) and bool(before.lines)
        edit.is_indirect |= may_run and can_import and _acts_at_import(before, after)
    return edits


def unreadable_commits(history: History, commits: Sequence[str], package: str) -> set[str]:
    """Those that edit something else which may go into a build, such as C++ or setup.py."""

    def may_be_built(path: str) -> bool:
        is_inert = path.endswith(_NEVER_RUN) or _is_test(path) or matches(path, PROJECT_FILES)
        return not (is_inert or _is_readable(path, package))

    return {edited.commit for edited in history.edited_files(commits, may_be_built)}


def _is_readable(path: str, package: str) -> bool:
    is_inside = _imported_as(path, package) is not None and not path.endswith((*_COMPILED_SOURCES, *_NEVER_RUN))
    # A folder of the documentation may be named after the package.
    return is_inside and (path.endswith(".py") or path.startswith(f"{package}/") or not matches(path, PROJECT_FILES))


def _is_test(path: str) -> bool:
    return "tests" in path.split("/")


def _acts_at_import(before: Outline, after: Outline) -> bool:
    """Whether a variable or a call differs, or a function that such a statement uses."""
    old, new = (
        {one for one in side.statements if one.effect in (Effect.BINDS, Effect.ANYTHING)} for side in (before, after)
    )
    functions = before.functions_unlike(after)
    return old != new or any(one.effect == Effect.ANYTHING and one.mentions & functions for one in new)


def _imported_as(path: str, package: str) -> str | None:
    """A repository may keep its package in a folder such as src/."""
    parts = path.split("/")
    starts = [at for at, part in enumerate(parts) if part in (package, f"{package}.py")]
    # In project/project/core.py, the package is the inner folder.
    start = next((at for at in starts if at + 1 not in starts), None)
    return "/".join(parts[start:]) if start is not None else None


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
