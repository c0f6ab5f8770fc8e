"""Tells which of some compiled functions this process enters, in any thread, by a breakpoint that fires once.

A breakpoint is x86-64's one-byte `int3` in place of the function's first byte. The signal's handler puts that byte
back, so a function has been entered if its breakpoint is gone.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import signal
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

_BREAKPOINT = b"\xcc"
_ANY_ACCESS = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
_SA_SIGINFO, _SA_NODEFER = 4, 1 << 30
# Where a signal's context keeps the stack pointer and the instruction pointer.
_RSP, _RIP = 160, 168
_ROW = struct.Struct("<QQ")
_TABLE_BYTES = 1 << 22
# The handler can't be Python: the thread that has the interpreter's lock may be waiting for the one that it runs in.
# A table follows it, with an address and a byte in each row. The last row has 0, and the handler for any other address.
_HANDLER = bytes.fromhex(
    "48 8b 82 a8000000"  #        mov  rax, [rdx + 168]
    "48 ff c8"  #                 dec  rax
    "48 8d 0d 2f000000"  #        lea  rcx, [rip + table]
    "4c 8b 01"  #          next:  mov  r8, [rcx]
    "4d 85 c0"  #                 test r8, r8
    "74 16"  #                    jz   other
    "48 83 c1 10"  #              add  rcx, 16
    "49 39 c0"  #                 cmp  r8, rax
    "75 ef"  #                    jne  next
    "8a 49 f8"  #                 mov  cl, [rcx - 8]
    "88 08"  #                    mov  [rax], cl
    "48 89 82 a8000000"  #        mov  [rdx + 168], rax
    "c3"  #                       ret
    "ff 61 08"  #          other: jmp  [rcx + 8]
).ljust(64, b"\0")


class Breakpoints:
    """They stay until `remove_all`. Raises OSError where they can't be set."""

    def __init__(self, wanted: Mapping[str, Sequence[tuple[int, str]]]) -> None:
        """By a library's real path: the address and the label of each function. The library may be loaded later."""
        self._wanted = dict(wanted)
        self._labels: dict[int, str] = {}
        # Why a library that was loaded later has none.
        self.error: OSError | None = None
        self._traps = _traps()
        self._set_in_loaded_libraries()
        if self._wanted:
            self._traps.follow_loader(self._on_load)

    def entered(self) -> frozenset[str]:
        return frozenset(label for address, label in self._labels.items() if not _is_set(address))

    def _on_load(self) -> None:
        try:
            self._set_in_loaded_libraries()
        except OSError as error:
            self.error = error

    def _set_in_loaded_libraries(self) -> None:
        for path, start in loaded_libraries():
            for address, label in self._wanted.pop(path, ()):
                self._traps.set(start + address)
                self._labels[start + address] = label


def remove_all() -> None:
    if _traps.cache_info().currsize:
        _traps().remove_all()


def loaded_libraries() -> Iterator[tuple[str, int]]:
    """Each one's real path, and what is added to its own addresses, from the list that debuggers use."""
    entry = _word(_loader_record() + 8)
    while entry:
        yield _real_path(ctypes.string_at(_word(entry + 8))), _word(entry)
        entry = _word(entry + 24)


class _Traps:
    """One for the process. Its handler and its rows stay for good, since another thread may be using them."""

    def __init__(self) -> None:
        if platform.machine() != "x86_64":
            raise OSError("they need x86-64")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._memory = mmap.mmap(-1, _TABLE_BYTES, mmap.MAP_PRIVATE, _ANY_ACCESS)
        self._first_bytes: dict[int, bytes] = {}
        # The loader calls this empty function when it has mapped a library, and before any of that one's code runs.
        self._loader_hook = _word(_loader_record() + 16)
        self._loader_byte = ctypes.string_at(self._loader_hook, 1)
        self._on_load: Any = None
        self._other = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(self._on_other_trap)
        self._memory[: len(_HANDLER)] = _HANDLER
        self._write_last_row()
        handler = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._libc.sigaction(signal.SIGTRAP, struct.pack("<Q128xi12x", handler, _SA_SIGINFO | _SA_NODEFER), None)

    def set(self, address: int) -> None:
        if address not in self._first_bytes:
            row = len(_HANDLER) + _ROW.size * len(self._first_bytes)
            self._first_bytes[address] = ctypes.string_at(address, 1)
            self._write_last_row()
            _ROW.pack_into(self._memory, row, address, ord(self._first_bytes[address]))
        self._write_code(address, _BREAKPOINT)

    def follow_loader(self, on_load: Any) -> None:
        self._on_load = on_load
        self._write_code(self._loader_hook, _BREAKPOINT)

    def remove_all(self) -> None:
        for address, byte in (*self._first_bytes.items(), (self._loader_hook, self._loader_byte)):
            if _is_set(address):
                ctypes.memmove(address, byte, 1)

    def _write_last_row(self) -> None:
        other = ctypes.cast(self._other, ctypes.c_void_p).value
        _ROW.pack_into(self._memory, len(_HANDLER) + _ROW.size * len(self._first_bytes), 0, other)

    def _write_code(self, address: int, byte: bytes) -> None:
        if self._libc.mprotect(ctypes.c_void_p(address - address % mmap.PAGESIZE), mmap.PAGESIZE, _ANY_ACCESS):
            raise OSError(f"this system does not let code be written: {os.strerror(ctypes.get_errno())}")
        ctypes.memmove(address, byte, 1)

    def _on_other_trap(self, number: int, details: int, context: int) -> None:
        if _word(context + _RIP) - 1 != self._loader_hook:
            self._libc.signal(number, ctypes.c_void_p(signal.SIG_DFL))
            os.kill(os.getpid(), number)
        # Return from the loader's function, and leave the breakpoint for its next call.
        stack = _word(context + _RSP)
        ctypes.c_uint64.from_address(context + _RIP).value = _word(stack)
        ctypes.c_uint64.from_address(context + _RSP).value = stack + 8
        self._on_load()


@lru_cache(maxsize=None)
def _traps() -> _Traps:
    return _Traps()


@lru_cache(maxsize=None)
def _loader_record() -> int:
    try:
        return ctypes.addressof(ctypes.c_int.in_dll(ctypes.CDLL(None), "_r_debug"))
    except ValueError:
        raise OSError("they need glibc's loader") from None


@lru_cache(maxsize=None)
def _real_path(name: bytes) -> str:
    return os.path.realpath(os.fsdecode(name))


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _is_set(address: int) -> bool:
    return ctypes.string_at(address, 1) == _BREAKPOINT
