"""The source line of an address, in a library that was built with debug information."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

from .elf import Library

# Indexing takes a few seconds for this much, and several times its size in memory.
_MOST_DEBUG_BYTES = 500 << 20


class SourceLines:
    def __init__(self, library: Library) -> None:
        self._library = library

    def at(self, address: int) -> tuple[str, int] | None:
        """For inlined code, that is the innermost line which is not in a system's header."""
        places = [one for one in self._index.lookup(address) if one.full_path and one.line] if self._index else []
        own = [one for one in places if not one.full_path.startswith(("/usr/", "/opt/rh/"))] or places
        return (os.path.normpath(own[0].full_path), own[0].line) if own else None

    @cached_property
    def _index(self) -> Any:
        section = self._library.sections.get(".debug_info")
        if section is None or section.data_size > _MOST_DEBUG_BYTES:
            return None
        # Imported late, since most libraries have no debug information.
        from symbolic.debuginfo import Archive
        from symbolic.exceptions import SymbolicError

        with suppress(SymbolicError):
            return next(Archive.open(str(self._library.path)).iter_objects()).make_symcache()
        return None
