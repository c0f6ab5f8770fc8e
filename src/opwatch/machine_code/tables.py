"""Reads the tables whose entries are distances, which no relocation marks: those of `switch` and of `catch`."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from elftools.common.construct_utils import SLEB128, ULEB128

from .instructions import numbers_at
from .linking import LinkedLibrary, span_of

# DWARF's codes for how a pointer is stored.
_OMITTED, _DISTANCE_TO_POINTER = 0xFF, 0x9B
_read_unsigned, _read_signed = ULEB128("").parse_stream, SLEB128("").parse_stream


def switch_entries(image: np.ndarray, start: int, end: int, code: range) -> Iterator[tuple[int, int, int]]:
    """The place, target and width of each entry from `start` on that leads into `code`."""
    # Intel's compiler, which built MKL, uses eight bytes.
    width = 8 if start + int(numbers_at(image, 8)[start]) in code else 4
    distances = numbers_at(image, width)
    for place in range(start, end - width + 1, width):
        if (target := start + int(distances[place])) not in code:
            return
        yield place, target, width


def caught_types(library: LinkedLibrary) -> Iterator[tuple[int, int, int]]:
    """A function's address, the number of a type that it catches, and the place of a pointer to that type.

    The code is the same whichever type is caught. pyelftools takes minutes over the frames of a large library.
    """
    if not {".eh_frame", ".gcc_except_table"} <= library.sections.keys():
        return
    image = library.image.data
    handlers = range(*span_of(library.sections[".gcc_except_table"]))

    def number_at(place: int) -> int:
        return int.from_bytes(image[place : place + 4], "little", signed=True)

    frame, end = span_of(library.sections[".eh_frame"])
    while frame < end and (length := number_at(frame)) > 0:
        # A frame has its length, its parent, its function, that one's size, and perhaps 4 bytes for its handlers.
        if length > 16 and image[frame + 16] == 4 and (table := frame + 17 + number_at(frame + 17)) in handlers:
            function = frame + 8 + number_at(frame + 8)
            for number, place in enumerate(_type_entries(image, table)):
                if distance := number_at(place):  # 0 is `catch (...)`.
                    yield function, number, place + distance
        frame += length + 4


def _type_entries(image: memoryview, table: int) -> range:
    """They run backwards from the table's end, as far as the highest number that an action before them has."""
    if image[table] != _OMITTED or image[table + 1] != _DISTANCE_TO_POINTER:
        return range(0)
    header = BytesIO(image[table + 2 : table + 32])
    end = _read_unsigned(header) + table + 2 + header.tell()
    header.read(1)  # How the calls, which come first, are stored.
    start = _read_unsigned(header) + table + 2 + header.tell()
    actions, count = BytesIO(image[start : end + 16]), 0
    while start + actions.tell() < end - 4 * count - 1:
        count = max(count, _read_signed(actions))
        _read_signed(actions)  # Which action is next.
    return range(end - 4, max(start, end - 4 * count) - 1, -4)
