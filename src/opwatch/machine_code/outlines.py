"""Describes a few functions without reading the rest of the library."""

from bisect import bisect_left
from collections.abc import Collection, Iterator

import numpy as np

from .elf import STT_FUNC, STT_GNU_IFUNC, STT_OBJECT
from .instructions import references_in
from .layout import DATA, Layout, index_of, name_digest, parent_name, spans_of
from .linking import is_among, span_of

_LONGEST_TEXT = 4096


def outlines_of(library: Layout, symbols: Collection[str]) -> dict[str, set[object]]:
    """For each symbol, what its clones and cold parts hold, apart from addresses.

    That is their code, the names of what they refer to, and the bytes of constants. No table's pointers are followed.
    """
    wanted = {symbol: name_digest(parent_name(symbol.encode())) for symbol in symbols}
    found: dict[int, set[object]] = {name: set() for name in wanted.values()}
    stems = {symbol.encode().partition(b".")[0] for symbol in symbols}
    spans = _sized_spans(library)
    names = [library.names[symbol] for symbol in spans["symbol"].tolist()]
    chosen = [index for index, name in enumerate(names) if name.partition(b".")[0] in stems]
    for index, outline in zip(chosen, _outlines(library, spans, spans[["start", "end"]][chosen].tolist()), strict=True):
        found.get(name_digest(parent_name(names[index])), set()).add(outline)
    return {symbol: found[name] for symbol, name in wanted.items()}


def _sized_spans(library: Layout) -> np.ndarray:
    symbols = library.symbols
    is_sized = np.isin(symbols["info"] & 0xF, (STT_FUNC, STT_GNU_IFUNC, STT_OBJECT)) & (symbols["size"] > 0)
    chosen = np.flatnonzero(is_sized & (symbols["section"] != 0))
    chosen = chosen[np.argsort(symbols["address"][chosen], kind="stable")]
    spans = spans_of(symbols["address"][chosen], symbols["address"][chosen] + symbols["size"][chosen], DATA)
    spans["symbol"] = chosen
    return spans


def _outlines(library: Layout, spans: np.ndarray, functions: list[tuple[int, int]]) -> Iterator[object]:
    references = references_in(library.image, sorted(set(functions)))
    targets = _describe_targets(library, spans, references)
    for start, end in functions:
        held = np.flatnonzero((references["place"] >= start) & (references["place"] < end))
        code = bytearray(library.image[start:end])
        for place, _, width, _ in references[held].tolist():
            code[place - start : place - start + width] = bytes(width)
        yield bytes(code), *(targets[index] for index in held)


def _describe_targets(library: Layout, spans: np.ndarray, references: np.ndarray) -> list[object]:
    pointers, known = library.resolve(references), library.pointers
    # What is read from the GOT stands for what it points to.
    is_slot = is_among(pointers["target"], known["place"]) & library.is_in_got(pointers["target"])
    pointers[is_slot] = known[known["place"].searchsorted(pointers["target"][is_slot])]
    reads = np.where(is_slot, 0, references["reads"])
    rows = zip(pointers.tolist(), index_of(spans, pointers["target"]).tolist(), reads.tolist(), strict=True)
    return [
        outside or (_named(library, spans, index) if index >= 0 else _constant(library, target, size))
        for (_, target, outside), index, size in rows
    ]


def _named(library: Layout, spans: np.ndarray, index: int) -> object:
    start, end = spans[index].tolist()[:2]
    aliases = spans["symbol"][bisect_left(spans["start"], start) : index + 1]
    name = min(name_digest(library.names[symbol]) for symbol in aliases)
    return name, library.image[start:end].tobytes() if _is_constant(library, start) else None


def _constant(library: Layout, address: int, size: int) -> bytes | None:
    if not _is_constant(library, address):
        return None
    content = library.image[address : address + (size or _LONGEST_TEXT)].tobytes()
    # Of what only has its address taken, only text has an end that can be told. A `switch` has negative distances.
    text = content.partition(b"\0")[0]
    return content if size else text if text.isascii() else None


def _is_constant(library: Layout, address: int) -> bool:
    return ".rodata" in library.sections and address in range(*span_of(library.sections[".rodata"]))
