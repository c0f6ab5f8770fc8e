"""Finds the addresses that x86-64 instructions name, since only those change when code moves."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, islice

import numpy as np
from iced_x86 import Decoder, MemorySize, MemorySizeExt, Mnemonic

# A field of `width` bytes at `place` that names `target`. `reads` is 0 if it only takes the address, or jumps there.
REFERENCE = np.dtype([("place", "i8"), ("target", "i8"), ("width", "u1"), ("reads", "u2")])
# Decoded here, an address that is relative to the instruction can't be taken for an offset from a register.
_ORIGIN = 1 << 44
_LOWEST, _HIGHEST = _ORIGIN // 2, _ORIGIN * 2
_OPERAND_BYTES = np.array([MemorySizeExt.size(size) for name, size in vars(MemorySize).items() if name.isupper()])
_FUNCTIONS_AT_ONCE = 500


def numbers_at(image: np.ndarray, width: int) -> np.ndarray:
    """A view whose element N is the signed number that starts at byte N."""
    return np.ndarray(len(image) - width + 1, f"<i{width}", image, strides=(1,))


def references_in(image: np.ndarray, spans: Iterable[tuple[int, int]]) -> np.ndarray:
    """The references that leave each span of code. `image` holds the library's bytes at their addresses."""
    found, spans = [np.zeros(0, REFERENCE)], iter(spans)
    while batch := list(islice(spans, _FUNCTIONS_AT_ONCE)):
        rows = chain.from_iterable(_decode(image.data[start:end], _ORIGIN + start) for start, end in batch)
        ends, targets, operands = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 3).T
        found.append(_locate_fields(image, ends - _ORIGIN, targets - _ORIGIN, _OPERAND_BYTES[operands]))
    return np.concatenate(found)


def _decode(code: memoryview, start: int) -> list[tuple[int, int, int]]:
    # Most of a comparison's time goes here. iced also keeps a branch's target in `memory_displacement`, so that one
    # attribute is all that most instructions are asked for.
    end, lowest = start + len(code), _LOWEST
    return [
        (one.next_ip, target, one.memory_size)
        for one in Decoder(64, bytes(code), ip=start)
        if (target := one.memory_displacement) > lowest and target < _HIGHEST and not start <= target < end
    ]


def _locate_fields(image: np.ndarray, ends: np.ndarray, targets: np.ndarray, reads: np.ndarray) -> np.ndarray:
    found = np.zeros(len(ends), REFERENCE)
    found["target"], found["reads"] = targets, reads
    # A short jump ends in its distance. Any other has four bytes for it, which an immediate operand may follow.
    found["place"], found["width"] = ends - 1, 1
    for immediate in (4, 2, 1, 0):
        places = ends - immediate - 4
        is_here = numbers_at(image, 4)[places] == targets - ends
        found["place"][is_here], found["width"][is_here] = places[is_here], 4
    return found


@lru_cache(1024)
def unpadded_length(code: bytes) -> int:
    """Assemblers and linkers pad with zeros, traps and no-ops, and may jump over them."""
    length = 0
    for one in Decoder(64, code.rstrip(b"\0") + bytes(15)):
        jumps_over = one.mnemonic == Mnemonic.JMP and one.next_ip < one.near_branch_target == len(code)
        if any(code[one.ip : one.next_ip]) and one.mnemonic not in (Mnemonic.NOP, Mnemonic.INT3) and not jumps_over:
            length = min(one.next_ip, len(code))
    return length
