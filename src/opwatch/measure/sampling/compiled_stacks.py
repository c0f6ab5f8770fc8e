"""Turns the kernel's samples into stacks of compiled functions."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from ...machine_code.elf import Library
from ...machine_code.lines import SourceLines
from ...machine_code.unwinding import FrameRule, FrameTable
from .kernel_sampler import Mapping, Sample

_INTERPRETER_LOOP = "_PyEval_EvalFrameDefault"
# A user's own code runs in a view of the file system, which is mounted at a folder of this name.
_VIEW = "/opwatch-view"
_MOST_FRAMES = 64
_WORD_BYTES = 8


class CompiledFrame(NamedTuple):
    # Empty for code that no file holds, such as a JIT compiler's.
    path: str = ""
    # Empty where the library is stripped.
    symbol: str = ""
    # In the library's own addresses.
    address: int = 0


class _Place(NamedTuple):
    # None inside the interpreter, whose time belongs to the code that it runs for.
    frame: CompiledFrame | None
    rule: FrameRule | None = None
    runs_python: bool = False


class _OpenLibrary:
    def __init__(self, path: Path) -> None:
        self.library = Library(path)
        self._frames = FrameTable(self.library)
        self.place_at = cache(self._place_at)
        self.line_at = cache(SourceLines(self.library).at)

    def _place_at(self, address: int) -> _Place:
        library, rule = self.library, self._frames.rule_at(address)
        function = library.function_at(address)
        symbol = "" if function is None else library.name_of(function)
        if self._is_interpreter:
            return _Place(None, rule, runs_python=symbol.startswith(_INTERPRETER_LOOP))
        if not (symbol or library.is_stripped):
            # Between functions lie the stubs through which a call reaches another library.
            return _Place(None, rule or FrameRule(False, _WORD_BYTES))
        return _Place(CompiledFrame(str(library.path), "" if library.is_stripped else symbol, address), rule)

    @cached_property
    def _is_interpreter(self) -> bool:
        return self.library.path.name.startswith(("python", "libpython"))


class AddressSpace:
    """The code that one process has loaded."""

    def __init__(self, mappings: Iterable[Mapping]) -> None:
        # A later mapping takes the place of an earlier one.
        self._mappings = sorted({one.start: one for one in mappings}.values())
        self._starts = [one.start for one in self._mappings]
        self._place_at = cache(self._find_place)
        self._library_of = cache(_open_mapped)

    def stack_of(self, sample: Sample) -> tuple[CompiledFrame, ...]:
        """The outermost first, from where Python has last called compiled code."""
        frames = []
        for place in self._places(sample):
            if place.runs_python:
                break
            frames += [place.frame] if place.frame else []
        return tuple(reversed(frames))

    def _places(self, sample: Sample) -> Iterator[_Place]:
        yield (place := self._place_at(sample.address))
        if (stack := sample.stack) is None:
            return
        stack_pointer, frame_pointer = stack.start, stack.frame_pointer
        for _ in range(_MOST_FRAMES):
            if place.rule is None:
                return
            end, frame_pointer = place.rule.apply(stack, stack_pointer, frame_pointer)
            if end <= stack_pointer or self._locate(returns_to := stack.word_at(end - _WORD_BYTES)) is None:
                return
            # The call is the instruction before, and may be its function's last.
            yield (place := self._place_at(returns_to - 1))
            stack_pointer = end

    def _find_place(self, address: int) -> _Place:
        if found := self._locate(address):
            return found[0].place_at(found[1])
        # That is the kernel's code for reading the clock.
        is_clock = any(one.path == "[vdso]" and one.start <= address < one.end for one in self._mappings)
        return _Place(None if is_clock else CompiledFrame())

    def _locate(self, address: int) -> tuple[_OpenLibrary, int] | None:
        if (position := bisect_right(self._starts, address) - 1) < 0 or address >= self._mappings[position].end:
            return None
        mapping = self._mappings[position]
        opened = self._library_of(mapping.path)
        own = opened and opened.library.address_at(address - mapping.start + mapping.offset)
        return (opened, own) if opened and own else None


def source_line_of(frame: CompiledFrame) -> tuple[str, int] | None:
    opened = _open_mapped(frame.path)
    return opened.line_at(frame.address) if opened else None


def _open_mapped(path: str) -> _OpenLibrary | None:
    path = path.rpartition(_VIEW)[2]
    return _open(Path(path), os.stat(path).st_mtime_ns) if os.path.isfile(path) else None


@lru_cache(maxsize=64)
def _open(path: Path, changed_at: int) -> _OpenLibrary | None:
    try:
        return _OpenLibrary(path)
    except (OSError, ELFError, ValueError):
        return None
