"""Where a library's functions and named objects lie, and what they are called."""

import re
from functools import cached_property
from typing import Any

import numpy as np
from elftools.elf.constants import SH_FLAGS
from xxhash import xxh3_64_intdigest

from .elf import STT_FILE, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT
from .instructions import unpadded_length
from .linking import LinkedLibrary, is_plt, span_of

# What a stretch of bytes is. A section is `WHOLE` if the loader or a driver reads it, or we don't know who does.
FUNCTION, COLD_PART, NAMELESS_CODE, DATA, WHOLE, NOTHING = range(6)
# `name` is a digest, and `symbol` an index into the symbol table.
SPAN = np.dtype([("start", "i8"), ("end", "i8"), ("kind", "u1"), ("name", "u8"), ("symbol", "i4")])
_DATA_SECTION = re.compile(r"\.l?(rodata|data|bss|got)(\..*)?")
_UNWINDING_SECTION = re.compile(r"\.(eh_frame.*|gcc_except_table.*|sframe)")
_NUMBERING = re.compile(rb"\.(\d+|lto_priv|llvm|localalias)(?=\.|$)")
_COLD_SUFFIX = re.compile(rb"\.cold(\.\d+)?$")


def name_digest(name: bytes) -> int:
    """Leaves out the numbers that a compiler gives to its clones and statics."""
    return xxh3_64_intdigest(_NUMBERING.sub(b"", name) if b"." in name else name)


def parent_name(name: bytes) -> bytes:
    """A cold part holds its parent's unlikely branches. Any other name is returned as it is."""
    return _COLD_SUFFIX.sub(b"", name) if b".cold" in name else name


def spans_of(starts: np.ndarray, ends: np.ndarray, kind: int) -> np.ndarray:
    spans = np.zeros(len(starts), SPAN)
    spans["start"], spans["end"], spans["kind"], spans["symbol"] = starts, ends, kind, -1
    return spans


def index_of(spans: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    """Which of the sorted spans holds each address, or -1. One span may lie inside another."""
    ends = np.append(spans["end"], np.iinfo(np.int64).min)
    furthest = np.maximum.accumulate(np.where(ends == np.maximum.accumulate(ends), np.arange(len(ends)), 0))
    found = np.ascontiguousarray(spans["start"]).searchsorted(addresses, "right") - 1
    found = np.where((addresses < ends[found]) | (found < 0), found, furthest[found])
    return np.where(addresses < ends[found], found, -1)


def gaps_in(sections: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of what the spans leave uncovered."""
    borders = np.concatenate([sections["start"], sections["end"]])
    starts, ends = np.append(spans["start"], borders), np.append(spans["end"], borders)
    order = np.argsort(starts, kind="stable")
    starts, ends = np.maximum.accumulate(ends[order])[:-1], starts[order][1:]
    is_gap = (starts < ends) & (index_of(sections, starts) >= 0)
    return starts[is_gap], ends[is_gap]


def next_after(borders: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    borders = np.sort(borders)
    return borders[borders.searchsorted(addresses, "right")]


class Layout(LinkedLibrary):
    @cached_property
    def section_spans(self) -> np.ndarray:
        found = [(*span_of(one), _kind_of(one), name_digest(one.name.encode()), -1) for one in self.loaded_sections]
        spans = np.array(found, SPAN)
        return spans[spans["kind"] != NOTHING]

    def kind_at(self, addresses: np.ndarray) -> np.ndarray:
        """Of the section."""
        spans = self.section_spans
        borders = np.column_stack([spans["start"], spans["end"]]).ravel()
        kinds = np.full(len(borders) + 1, NOTHING, np.uint8)
        kinds[1::2] = spans["kind"]
        return kinds[borders.searchsorted(addresses, "right")]

    @cached_property
    def names(self) -> list[bytes]:
        return self.names_in(".dynsym" if self.is_stripped else ".symtab")

    @cached_property
    def spans(self) -> np.ndarray:
        """All the code, the named objects and the whole sections, by address."""
        named, sections = self._named_spans(), self.section_spans
        starts, ends = gaps_in(sections[sections["kind"] == NAMELESS_CODE], named)
        nameless = spans_of(starts, self._unpadded(starts, ends), NAMELESS_CODE)
        spans = np.concatenate([sections[sections["kind"] == WHOLE], named, nameless[nameless["end"] > starts]])
        return spans[np.argsort(spans["start"], kind="stable")]

    @cached_property
    def parents(self) -> np.ndarray:
        """For each span, the index of the function that it is a cold part of, or else its own."""
        cold = np.flatnonzero(self.spans["kind"] == COLD_PART)
        wanted = {part: parent_name(self.names[self.spans["symbol"][part]]) for part in cold.tolist()}
        files = np.cumsum(self.symbols["info"] & 0xF == STT_FILE)
        # A static parent is in the same source file. Any other comes after all the static ones.
        names, addresses = set(wanted.values()), dict[object, int]()
        for symbol in (symbol for symbol, name in enumerate(self.names) if name in names):
            name = self.names[symbol]
            addresses[name] = addresses[name, files[symbol]] = int(self.symbols["address"][symbol])
        found = [
            addresses.get((name, files[self.spans["symbol"][part]]), addresses.get(name, -1))
            for part, name in wanted.items()
        ]
        parents, indices = np.arange(len(self.spans)), index_of(self.spans, np.array(found, np.int64))
        parents[cold] = np.where(indices >= 0, indices, cold)
        return parents

    def _named_spans(self) -> np.ndarray:
        """One for each address, with a name that stands for all its aliases."""
        addresses, sizes = self.symbols["address"].astype(np.int64), self.symbols["size"].astype(np.int64)
        types = self.symbols["info"] & 0xF
        is_code = np.isin(types, (STT_FUNC, STT_GNU_IFUNC)) & (self.kind_at(addresses) == NAMELESS_CODE)
        is_data = (types == STT_OBJECT) & (sizes > 0) & np.isin(self.kind_at(addresses), (DATA, NAMELESS_CODE))
        chosen = np.flatnonzero((is_code | is_data) & (self.symbols["section"] != 0))
        names = np.fromiter((name_digest(self.names[symbol]) for symbol in chosen.tolist()), np.uint64)
        order = np.lexsort((names, addresses[chosen]))
        chosen, names = chosen[order], names[order]
        starts, firsts = np.unique(addresses[chosen], return_index=True)
        names[1:][(names[1:] == names[:-1]) & (np.diff(addresses[chosen]) == 0)] = 0
        spans = spans_of(starts, starts + np.maximum.reduceat(sizes[chosen], firsts), DATA)
        spans["name"], spans["symbol"] = np.add.reduceat(names, firsts), np.maximum.reduceat(chosen, firsts)
        is_cold = [parent_name(self.names[symbol]) != self.names[symbol] for symbol in spans["symbol"].tolist()]
        spans["kind"] = np.where(is_code[spans["symbol"]], np.where(is_cold, COLD_PART, FUNCTION), DATA)
        # Functions that are written in assembly, as the C runtime's are, may have no size.
        unsized = spans["end"] == starts
        limits = next_after(
            np.concatenate([starts, self.section_spans["end"], self.exported_addresses]), starts[unsized]
        )
        spans["end"][unsized] = np.maximum(self._unpadded(starts[unsized], limits), starts[unsized] + 1)
        return spans

    def _unpadded(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        image, spans = self.image.data, zip(starts.tolist(), ends.tolist(), strict=True)
        return starts + np.fromiter((unpadded_length(bytes(image[start:end])) for start, end in spans), np.int64)


def _kind_of(section: Any) -> int:
    is_unset_tls = section["sh_flags"] & SH_FLAGS.SHF_TLS and section["sh_type"] == "SHT_NOBITS"
    is_for_linking = section["sh_type"] in ("SHT_RELA", "SHT_RELR") or is_plt(section)
    if is_unset_tls or is_for_linking or _UNWINDING_SECTION.fullmatch(section.name):
        return NOTHING
    if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
        return NAMELESS_CODE
    return DATA if _DATA_SECTION.fullmatch(section.name) else WHOLE
