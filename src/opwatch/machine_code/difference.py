"""Which functions differ between two builds of a library. A missed change is the worst fault, so it doubts freely."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from pydantic import TypeAdapter, ValidationError
from xxhash import xxh3_128

from ..system.errors import OpwatchError
from ..system.files import write_atomically
from .layout import COLD_PART, DATA, FUNCTION, NAMELESS_CODE, WHOLE, Layout
from .linking import is_among
from .matching import unmatched
from .outlines import outlines_of
from .pieces import Pieces, cut_into_pieces

MAX_CACHE_BYTES = 64 * 10**6
_BYTES_A_SECOND = 8e6
_FOREIGN = "is not a shared library for x86-64"
# What a damaged file leads to, since every offset and size in it is taken on trust.
_UNREADABLE = (
    OSError,
    ELFError,
    ConstructError,
    ValueError,
    LookupError,
    ArithmeticError,
    MemoryError,
    AssertionError,
    AttributeError,
    TypeError,
)


class ChangedFunction(NamedTuple):
    # As in the symbol table, so mangled.
    symbol: str
    # Of its entry, in the file's own addresses.
    address: int


@dataclass(frozen=True)
class LibraryDifference:
    # Edited or removed.
    base: tuple[ChangedFunction, ...] = ()
    # Edited or added.
    head: tuple[ChangedFunction, ...] = ()
    # Why those may not be all that differs, in words that follow the file's name.
    doubt: str | None = None


_STORED = TypeAdapter(LibraryDifference)


def compare_libraries(base: Path, head: Path, cache: Path) -> LibraryDifference:
    """The result is kept in the folder `cache`, by the content of both files and of the code that compares them."""
    try:
        entry = _entry_for(base, head, cache)
        with suppress(OSError, ValidationError):
            return _STORED.validate_json(entry.read_bytes())
        difference = _compare(base, head)
    except _UNREADABLE:
        return LibraryDifference(doubt="can't be read as a shared library")
    with suppress(OSError, OpwatchError):
        write_atomically(entry, _STORED.dump_json(difference), durable=False)
        _drop_oldest(cache)
    return difference


def seconds_to_compare(base: Path, head: Path, cache: Path) -> float:
    """A rough guess at how long `compare_libraries` will take."""
    return 0.0 if _entry_for(base, head, cache).exists() else head.stat().st_size / _BYTES_A_SECOND


def differing_functions(base: Path, head: Path, symbols: Collection[str]) -> set[str]:
    """Which of a few functions differ, or are on one side only. Quick, and so less thorough: see `outlines_of`."""
    try:
        before, after = (outlines_of(Layout(path), symbols) for path in (base, head))
    except _UNREADABLE:
        return set()
    return {symbol for symbol in symbols if before[symbol] != after[symbol]}


def _entry_for(base: Path, head: Path, cache: Path) -> Path:
    own_code = _digest_of(*sorted(Path(__file__).parent.glob("*.py")))
    return cache / f"{_digest_of(base)}-{_digest_of(head)}-{own_code}.difference"


def _digest_of(*paths: Path) -> str:
    digest = xxh3_128()
    for path in paths:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _drop_oldest(cache: Path) -> None:
    total = 0
    for entry in sorted(cache.glob("*.difference"), key=lambda entry: -entry.stat().st_mtime):
        total += max(entry.stat().st_size, 4096)
        if total > MAX_CACHE_BYTES:
            entry.unlink()


def _compare(*paths: Path) -> LibraryDifference:
    # A library is opened anew for each step, so that only one image is in memory at a time.
    if not all(one.elf.elfclass == 64 and one.elf.little_endian for one in map(Layout, paths)):
        return LibraryDifference(doubt=_FOREIGN)
    if len({Layout(path).loaded_digest() for path in paths}) == 1:
        return LibraryDifference()
    if obstacle := _obstacle(*map(Layout, paths)):
        return LibraryDifference(doubt=obstacle)
    base, head = (cut_into_pieces(Layout(path)) for path in paths)
    in_base, in_head = unmatched(base, head)
    before, after = map(Layout, paths)
    doubt = _loading_doubt(before, after) or _doubt(after, head, in_head, base) or _doubt(before, base, in_base, head)
    return LibraryDifference(_functions(before, base, in_base), _functions(after, head, in_head), doubt)


def _obstacle(*libraries: Layout) -> str | None:
    if not all(library.elf["e_machine"] == "EM_X86_64" and library.elf["e_type"] == "ET_DYN" for library in libraries):
        return _FOREIGN
    return "is stripped of its symbols" if any(library.is_stripped for library in libraries) else None


def _loading_doubt(base: Layout, head: Layout) -> str | None:
    if base.needs != head.needs:
        return "needs other libraries"
    return "is loaded in another way" if base.loading_rules != head.loading_rules else None


def _functions(library: Layout, pieces: Pieces, is_changed: np.ndarray) -> tuple[ChangedFunction, ...]:
    is_changed = is_changed.copy()
    is_changed[pieces.possible_uses["source"][is_changed[pieces.possible_uses["target"]]]] = True
    spans = pieces.spans[is_changed & (pieces.spans["kind"] == FUNCTION)]
    return tuple(ChangedFunction(library.name_of(library.symbols[one["symbol"]]), int(one["start"])) for one in spans)


def _doubt(library: Layout, pieces: Pieces, is_changed: np.ndarray, other: Pieces) -> str | None:
    """Whether something changed that can run or be read without one of the changed functions being entered."""
    spans, kinds = pieces.spans, pieces.spans["kind"]
    if len(sections := spans["start"][is_changed & (kinds == WHOLE)]):
        name = next(one.name for one in reversed(library.loaded_sections) if one["sh_addr"] == sections[0])
        return f"differs in its section {name}"
    is_unused = ~_reached(pieces, (kinds == FUNCTION) | (kinds == WHOLE) | pieces.is_exported)
    if (is_changed & ((kinds == NAMELESS_CODE) | (is_unused & (kinds == COLD_PART)))).any():
        return "differs in code that belongs to no function"
    # An object that is new or gone matters only to code that has changed too.
    is_edited = is_changed & (kinds == DATA) & is_among(spans["name"], other.spans["name"])
    for is_meant, words in ((pieces.is_exported, "that it exports"), (is_unused, "that no function is seen to use")):
        if len(symbols := spans["symbol"][is_edited & is_meant]):
            example = f", such as {library.name_of(library.symbols[symbols.max()])}" if symbols.max() >= 0 else ""
            return f"differs in data {words}{example}"
    return None


def _reached(pieces: Pieces, is_reached: np.ndarray) -> np.ndarray:
    links = np.concatenate([pieces.uses, pieces.possible_uses])
    while (is_followed := is_reached[links["source"]]).any():
        is_reached[links["target"][is_followed]] = True
        links = links[~is_followed]
    return is_reached
