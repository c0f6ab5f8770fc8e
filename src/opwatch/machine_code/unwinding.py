"""Finds a function's caller in a copy of an x86-64 stack, from the tables that C++ exceptions use."""

import io
import struct
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.callframe import CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

from .elf import Library

# DWARF's numbers for these registers.
_FRAME_POINTER, _STACK_POINTER = 6, 7
# The usual start of `.eh_frame_hdr`: its version, and that its table holds 32-bit offsets from itself.
_INDEX_FORMAT = b"\x01\x1b\x03\x3b"
# `DW_CFA_GNU_args_size` is common in C++, and matters only to a handler of exceptions.
_SIZE_OF_ARGUMENTS = 0x2E
# DWARF's expression for "the word at a small distance below the frame pointer" has these around that distance.
_BELOW_FRAME_POINTER, _WORD_THERE = 0x76, 0x06
_WORD = struct.Struct("<Q")


class StackCopy(NamedTuple):
    # The address of the first byte, which the stack pointer had.
    start: int
    content: bytes
    frame_pointer: int

    def word_at(self, address: int) -> int:
        offset = address - self.start
        return _WORD.unpack_from(self.content, offset)[0] if 0 <= offset <= len(self.content) - _WORD.size else 0


class FrameRule(NamedTuple):
    """A frame ends just above its return address, at some distance from the stack pointer or the frame pointer."""

    is_from_frame_pointer: bool
    distance: int
    # Where the caller's frame pointer is kept, from that end. None if it is still in its register.
    saved_frame_pointer: int | None = None
    # A function that aligns its stack for vectors keeps the end's address at that distance instead.
    is_realigned: bool = False

    def apply(self, stack: StackCopy, stack_pointer: int, frame_pointer: int) -> tuple[int, int]:
        """Returns the caller's two pointers. What the copy does not hold is 0."""
        end = (frame_pointer if self.is_from_frame_pointer else stack_pointer) + self.distance
        if self.is_realigned:
            return stack.word_at(end), stack.word_at(frame_pointer)
        is_saved = self.saved_frame_pointer is not None and end + self.saved_frame_pointer >= stack.start
        return end, stack.word_at(end + (self.saved_frame_pointer or 0)) if is_saved else frame_pointer


class FrameTable:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._rows = cache(self._decode)

    def rule_at(self, address: int) -> FrameRule | None:
        """None for code without a table, such as handwritten assembly, and for a frame of a rare kind."""
        starts, entries = self._index
        if (position := int(starts.searchsorted(address, "right")) - 1) < 0:
            return None
        end, rows = self._rows(int(entries[position]))
        row = next((row for row in reversed(rows) if row["pc"] <= address < end), None)
        if row is None:
            return None
        if expression := row["cfa"].expr:
            is_known = len(expression) == 3 and expression[::2] == [_BELOW_FRAME_POINTER, _WORD_THERE]
            return FrameRule(True, expression[1] - 0x80, is_realigned=True) if is_known else None
        if row["cfa"].reg not in (_FRAME_POINTER, _STACK_POINTER):
            return None
        saved = row.get(_FRAME_POINTER)
        place = saved.arg if saved and saved.type == RegisterRule.OFFSET else None
        return FrameRule(row["cfa"].reg == _FRAME_POINTER, row["cfa"].offset, place)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The addresses of the functions in order, and those of their entries. Reading every entry takes minutes."""
        section = self._library.sections.get(".eh_frame_hdr")
        content = section.data() if section else b""
        if not (section and content.startswith(_INDEX_FORMAT)):
            return np.zeros(0), np.zeros(0)
        table = np.frombuffer(content, "<i4", 2 * int.from_bytes(content[8:12], "little"), 12).astype(np.int64)
        return table[::2] + section["sh_addr"], table[1::2] + section["sh_addr"]

    @cached_property
    def _entries(self) -> CallFrameInfo:
        section = self._library.sections[".eh_frame"]
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        return CallFrameInfo(io.BytesIO(section.data()), section["sh_size"], section["sh_addr"], structs, True)

    def _decode(self, entry_address: int) -> tuple[int, list]:
        """The end of a function, and its rules. There are none if they use an instruction that pyelftools lacks."""
        with suppress(ELFError, DWARFError, ValueError):
            # It has no public way to read one entry alone.
            entry: Any = self._entries._parse_entry_at(entry_address - self._entries.address)  # noqa: SLF001
            entry.instructions = [one for one in entry.instructions if one.opcode != _SIZE_OF_ARGUMENTS]
            return entry["initial_location"] + entry["address_range"], entry.get_decoded().table
        return 0, []
