"""After a fork, the first use of each page is a fault. Those would add the same time to both sides of a ratio."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from mmap import PAGESIZE
from pathlib import Path

_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_ENTRY_BYTES = 8
# A page is present if the top bit of its entry is set.
_PRESENT = re.compile(b"[\x80-\xff]+")
_code_pages: list[tuple[int, int]] = []


def note_code_pages() -> None:
    """Call this after the imports. A forked process does not inherit the record of which pages they have used."""
    _code_pages[:] = _present_pages("r-")


def take_over_pages() -> None:
    written = list(_present_pages("rw"))
    populate(_code_pages, _MADV_POPULATE_READ)
    populate(written)


def populate(stretches: Iterable[tuple[int, int]], advice: int = _MADV_POPULATE_WRITE) -> None:
    """Make the system provide the pages at each address and size, by default as a first write would."""
    libc = ctypes.CDLL(None)
    for address, size in stretches:
        start = address - address % PAGESIZE
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), advice)


def _present_pages(permissions: str) -> Iterator[tuple[int, int]]:
    """The start and size of each stretch of private memory that is in use. None where the system does not say."""
    with suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as entries:
        maps = Path("/proc/self/maps").read_text(errors="replace")
        for span in re.findall(rf"^(\w+)-(\w+) {permissions}.p ", maps, re.MULTILINE):
            first, end = (int(address, 16) // PAGESIZE for address in span)
            entries.seek(first * _ENTRY_BYTES)
            top_bytes = entries.read((end - first) * _ENTRY_BYTES)[_ENTRY_BYTES - 1 :: _ENTRY_BYTES]
            for pages in _PRESENT.finditer(top_bytes):
                yield (first + pages.start()) * PAGESIZE, len(pages[0]) * PAGESIZE
