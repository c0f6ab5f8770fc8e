"""Cuts a library into pieces that refer to one another, and says what each holds in a way that has no addresses."""

import re
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

from .instructions import REFERENCE, numbers_at, references_in
from .layout import DATA, FUNCTION, NAMELESS_CODE, NOTHING, Layout, gaps_in, index_of, next_after, spans_of
from .linking import is_among, mixed, span_of
from .tables import caught_types, switch_entries

# `detail` is a digest of where in the source the reference is, and where in the target it leads.
LINK = np.dtype([("source", "i4"), ("target", "i4"), ("detail", "u8")])
# These, of the C runtime, take the address of an empty table, which is that of whatever comes next.
_EMPTY_TABLE_USERS = (b"register_tm_clones", b"deregister_tm_clones")
# A compiler may fold the 1 of `table[i - 1]` into the address, which then lies this far before the table at most.
_FOLDED_INDEX_BYTES = 64
# Wide characters, or narrow ones.
_TEXT = re.compile(rb"(?:[^\0].\0\0){2,}|[^\0]+", re.DOTALL)


@dataclass(frozen=True)
class Pieces:
    spans: np.ndarray
    # For each span, a digest of its name and bytes, without the fields that hold addresses.
    contents: np.ndarray
    # Links to a function's entry, where only which function it is matters.
    calls: np.ndarray
    # Links to anything else, where what it holds matters.
    uses: np.ndarray
    # Links to an object that a function may mean by an address just before it.
    possible_uses: np.ndarray
    is_exported: np.ndarray


def cut_into_pieces(library: Layout) -> Pieces:
    """Blanks the addresses in the library's image."""
    references = _references_in_code(library)
    taken = references[(references["reads"] == 0) & (library.kind_at(references["target"]) == DATA)]
    references = np.concatenate([references, _switch_references(library, taken)])
    pointers = np.concatenate([library.resolve(references), library.pointers])
    reads = np.append(references["reads"], np.zeros(len(library.pointers), np.uint16))
    widths = np.append(references["width"], np.full(len(library.pointers), 8, np.uint8))
    del references
    caught = np.array(list(caught_types(library)), np.int64).reshape(-1, 3)

    # A field that leads nowhere may be data that was taken for code, so its bytes count.
    is_known = (library.kind_at(pointers["target"]) != NOTHING) | (pointers["outside"] != 0)
    for width in (1, 4, 8):
        numbers_at(library.image, width)[pointers["place"][is_known & (widths == width)]] = 0
    order = np.flatnonzero(is_known)
    order = order[np.argsort(pointers["place"][order], kind="stable")]
    pointers, reads = pointers[order], reads[order]
    del order

    spans, targets = _add_constants(library, pointers, reads, caught[:, 2])
    targets, type_pointers = np.split(targets, [len(pointers)])
    sources, held = _pointers_held(spans, pointers["place"])
    pointers, targets = pointers[held], targets[held]
    offsets = np.where(targets >= 0, pointers["target"] - spans["start"][targets], 0)
    details = mixed(
        mixed(pointers["place"] - spans["start"][sources]) + offsets.astype(np.uint64) + pointers["outside"]
    )
    contents = _contents_of(library, spans)
    np.add.at(contents, sources[targets < 0], details[targets < 0])

    links = _links(sources, targets, details)
    is_call = (targets >= 0) & (spans["kind"][targets] == FUNCTION) & (offsets == 0)
    cold = np.flatnonzero(library.parents != np.arange(len(library.parents)))
    catches = _links(index_of(library.spans, caught[:, 0]), type_pointers, mixed(caught[:, 1]))
    catches = catches[(catches["source"] >= 0) & (catches["target"] >= 0)]
    uses = [links[(targets >= 0) & ~is_call], _links(library.parents[cold], cold), catches]
    is_exported = is_among(spans["start"], library.exported_addresses)
    return Pieces(spans, contents, links[is_call], np.concatenate(uses), _possible_uses(library, taken), is_exported)


def _references_in_code(library: Layout) -> np.ndarray:
    code = library.spans[library.spans["kind"] <= NAMELESS_CODE]
    references = references_in(library.image, zip(code["start"].tolist(), code["end"].tolist(), strict=True))
    for start, end, _, _, symbol in code[code["end"] - code["start"] < 128].tolist():
        if library.names[symbol] in _EMPTY_TABLE_USERS:
            is_taken = (references["place"] >= start) & (references["place"] < end) & (references["reads"] == 0)
            references["target"][is_taken] = start
    return references


def _switch_references(library: Layout, taken: np.ndarray) -> np.ndarray:
    """A table is that of a `switch` if its first entry leads back to the function that takes its address."""
    spans, starts, owners = library.spans, taken["target"], np.append(library.parents, -1)
    first_targets = starts + numbers_at(library.image, 4)[starts]
    users = owners[index_of(spans, taken["place"])]
    # A case that can't happen may lead to the very end of the function.
    is_table = (users == owners[index_of(spans, first_targets)]) | (users == owners[index_of(spans, first_targets - 1)])
    starts, firsts = np.unique(starts[is_table], return_index=True)
    ends = next_after(np.concatenate([taken["target"], spans["start"], library.section_spans["end"]]), starts)
    sections = library.section_spans[library.section_spans["kind"] == NAMELESS_CODE]
    code = range(sections["start"].min(), sections["end"].max() + 1)
    entries = [
        (place, target - (target == user_end), width, 0)
        for start, end, user_end in np.column_stack([starts, ends, spans["end"][users[is_table][firsts]]]).tolist()
        for place, target, width in switch_entries(library.image, start, end, code)
    ]
    return np.array(entries, REFERENCE)


def _possible_uses(library: Layout, taken: np.ndarray) -> np.ndarray:
    spans = library.spans
    taken = taken[~is_among(taken["target"], library.symbols["address"].astype(np.int64))]
    following = np.minimum(np.ascontiguousarray(spans["start"]).searchsorted(taken["target"]), len(spans) - 1)
    distances = spans["start"][following] - taken["target"]
    is_near = (distances > 0) & (distances <= _FOLDED_INDEX_BYTES) & (spans["kind"][following] == DATA)
    return _links(library.parents[index_of(spans, taken["place"][is_near])], following[is_near])


def _add_constants(
    library: Layout, pointers: np.ndarray, reads: np.ndarray, type_pointers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The library's spans and then its nameless data; and which of them each pointer and type pointer leads to."""
    addresses, reads = np.append(pointers["target"], type_pointers), np.append(reads, np.full(len(type_pointers), 8))
    targets = index_of(library.spans, addresses).astype(np.int32)
    nameless = np.flatnonzero((targets < 0) & (library.kind_at(addresses) == DATA))
    users = index_of(library.spans, np.append(pointers["place"], type_pointers)[nameless])
    starts = addresses[nameless]
    lengths = _constant_ends(library, starts, reads[nameless], users) - starts
    order = np.lexsort((lengths, starts))
    is_new = (np.diff(starts[order], prepend=-1) != 0) | (np.diff(lengths[order], prepend=-1) != 0)
    targets[nameless[order]] = len(library.spans) + np.cumsum(is_new) - 1
    spans = np.concatenate([library.spans, spans_of(starts, starts + lengths, DATA)[order[is_new]]])

    data = library.section_spans[library.section_spans["kind"] == DATA]
    data = data[~library.is_in_got(data["start"])]
    return np.concatenate([spans, spans_of(*gaps_in(data, spans), DATA)]), targets


def _constant_ends(library: Layout, starts: np.ndarray, reads: np.ndarray, users: np.ndarray) -> np.ndarray:
    """An instruction says how much it reads. What only has its address taken goes on until something else starts."""
    # What is taken from the GOT is the two words that describe a thread's variable.
    reads = np.where((reads == 0) & library.is_in_got(starts), 16, reads)
    is_taken = reads == 0
    taken = np.unique(starts[is_taken])
    # A function may well read the middle of a constant whose address it takes.
    pairs = taken.searchsorted(starts, "right") * (len(library.spans) + 1) + users
    is_border = is_taken | ~is_among(pairs, pairs[is_taken])
    named = np.concatenate([library.spans["start"], library.section_spans["end"], library.exported_addresses])
    limits, image = next_after(named, taken).tolist(), library.image.data
    # The linker lets one string be the tail of another, so text goes on to its end.
    texts = (_TEXT.match(image, start, limit) for start, limit in zip(taken.tolist(), limits, strict=True))
    text_ends = np.fromiter((text.end() if text else 0 for text in texts), np.int64)
    ends = np.maximum(next_after(np.append(starts[is_border], named), taken), text_ends)
    found = starts + reads
    found[is_taken] = ends[taken.searchsorted(starts[is_taken])]
    return found


def _pointers_held(spans: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a span and of a place in it, for every such pair."""
    places = np.ascontiguousarray(places)
    firsts = places.searchsorted(spans["start"])
    counts = places.searchsorted(spans["end"]) - firsts
    sources = np.repeat(np.arange(len(spans), dtype=np.int32), counts)
    return sources, np.arange(len(sources)) + (firsts - (np.cumsum(counts) - counts))[sources]


def _contents_of(library: Layout, spans: np.ndarray) -> np.ndarray:
    # Variables that start as zeros come last, and may take gigabytes.
    image = library.image.data[: max(span_of(one)[1] for one in library.stored_sections)]
    rows = zip(*(spans[field].tolist() for field in ("start", "end", "kind")), strict=True)
    # Zeros at the end of data are padding, or new fields that only changed code uses.
    parts = (bytes(image[start:end]).rstrip(b"\0") if kind == DATA else image[start:end] for start, end, kind in rows)
    return np.fromiter(map(xxh3_64_intdigest, parts), np.uint64) + mixed(spans["name"])


def _links(sources: np.ndarray, targets: np.ndarray, details: np.ndarray | int = 0) -> np.ndarray:
    links = np.zeros(len(sources), LINK)
    links["source"], links["target"], links["detail"] = sources, targets, details
    return links
