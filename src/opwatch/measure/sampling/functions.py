"""Knows each sampled frame as a function that can be found again on the other side, and whether its code differs."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple

from ...contract import CATALOGUE
from ...machine_code.difference import differing_functions
from ...machine_code.names import shortened
from .compiled_stacks import CompiledFrame, source_line_of
from .python_sampler import PythonFrame
from .python_source import definitions
from .timeline import Stack

# Such as `.cpython-311-x86_64-linux-gnu.so`, or `-a34b3233.so.1` in a wheel's copy of a library.
_LIBRARY_ENDING = re.compile(r"(-[0-9a-f]{8})*(\..*)?$")


class Function(NamedTuple):
    name: str
    # For Python: relative to the import path.
    file: str = ""
    # For compiled code: its file's name, without the parts that differ from build to build.
    library: str = ""

    @classmethod
    def all_of(cls, library: str) -> "Function":
        return cls(f"(all of {library})", library=library)

    @property
    def is_whole_library(self) -> bool:
        return self == self.all_of(self.library)


GENERATED = Function("(generated code)")


class Location(NamedTuple):
    file: str = ""
    line: int = 0
    library: str = ""
    package: str = ""


@dataclass(frozen=True)
class Profile:
    """One side's."""

    # Of one call.
    seconds: Mapping[Stack, float]
    import_path: Sequence[str]

    @cached_property
    def functions(self) -> dict[PythonFrame | CompiledFrame, Function]:
        return {frame: self._function_of(frame) for frame in self._seconds_by_frame}

    @cached_property
    def frames(self) -> dict[Function, list[PythonFrame | CompiledFrame]]:
        """Those with the most time come first."""
        found = defaultdict(list)
        for frame in sorted(self._seconds_by_frame, key=self._seconds_by_frame.__getitem__, reverse=True):
            found[self.functions[frame]].append(frame)
        return dict(found)

    @cached_property
    def libraries(self) -> dict[str, Path]:
        paths = {frame.path for frame in self.functions if isinstance(frame, CompiledFrame) and frame.path}
        return {_library_key(path): Path(path) for path in sorted(paths)}

    def location_of(self, function: Function) -> Location:
        """A compiled function's line is the one that takes the most time."""
        frame = self.frames[function][0]
        if isinstance(frame, PythonFrame):
            around = definitions(frame.file, frame.first_line)
            return Location(
                function.file, around[-1].first_line if around else frame.first_line, "", package_of(function.file)
            )
        if not frame.path:
            return Location()
        seconds = defaultdict[tuple[str, int], float](float)
        for one in self.frames[function]:
            if isinstance(one, CompiledFrame) and one.symbol and (place := source_line_of(one)):
                seconds[place] += self._seconds_by_frame[one]
        file, line = max(seconds, key=seconds.__getitem__, default=("", 0))
        # The rest of the path is the build machine's.
        short = PurePath(*PurePath(file).parts[-2:]).as_posix() if file else ""
        return Location(short, line, PurePath(frame.path).name, package_of(self.relative(frame.path)))

    def relative(self, file: str) -> str:
        if Path(file).is_relative_to(CATALOGUE):
            return f"benchmarks/{Path(file).relative_to(CATALOGUE).as_posix()}"
        root = next((root for root in self._roots if file.startswith(root)), "")
        return file.removeprefix(root)

    def find(self, file: str) -> Path | None:
        """A checkout may come first on the import path, though the package was not imported from it."""
        roots = [self._package_roots.get(package_of(file)), *self.import_path]
        return next((path for root in roots if root and (path := Path(root, file)).is_file()), None)

    @cached_property
    def _seconds_by_frame(self) -> dict[PythonFrame | CompiledFrame, float]:
        seconds = defaultdict[PythonFrame | CompiledFrame, float](float)
        for stack, own in self.seconds.items():
            for frame in chain[PythonFrame | CompiledFrame](stack.python, stack.compiled):
                seconds[frame] += own
        return seconds

    @cached_property
    def _roots(self) -> list[str]:
        # The kernel names a library by its real path.
        roots = {f"{one}/" for root in self.import_path if root for one in (root, Path(root).resolve())}
        return sorted(roots, key=len, reverse=True)

    @cached_property
    def _package_roots(self) -> dict[str, str]:
        sampled = ((frame.file, one.file) for frame, one in self.functions.items() if isinstance(frame, PythonFrame))
        return {package_of(relative): whole.removesuffix(relative) for whole, relative in sampled}

    def _function_of(self, frame: PythonFrame | CompiledFrame) -> Function:
        if isinstance(frame, PythonFrame):
            # A lambda or comprehension counts as the function around it.
            around = definitions(frame.file, frame.first_line) if frame.name != "<module>" else []
            return Function(around[-1].qualified_name if around else frame.name, self.relative(frame.file))
        if not frame.path:
            return GENERATED
        library = _library_key(frame.path)
        return Function(shortened(frame.symbol), library=library) if frame.symbol else Function.all_of(library)


class CodeDifference:
    """Looks only at what the profiles have sampled."""

    def __init__(self, base: Profile, head: Profile) -> None:
        self._profiles = base, head
        self.library_differs = cache(self._library_differs)
        self._python_code = cache(self._read_python_code)

    def is_touched(self, function: Function) -> bool:
        """For a Python function."""
        base, head = self._python_code(function)
        return base != head

    def is_edited(self, function: Function) -> bool:
        """Touched, and neither added nor removed."""
        return all(self._python_code(function)) and self.is_touched(function)

    def touched_among(self, functions: Collection[Function]) -> set[Function]:
        touched = {one for one in functions if one.file and self.is_touched(one)}
        for library in filter(self.library_differs, {one.library for one in functions} - {""}):
            symbols = {one: self._symbols_of(one) for one in functions if one.library == library}
            wanted, (base, head) = set().union(*symbols.values()), self._builds_of(library)
            # A stripped library is one function with an empty symbol.
            differing = differing_functions(base, head, wanted - {""}) | {""} if base and head else wanted
            touched |= {one for one, own in symbols.items() if own & differing}
        return touched

    def has_two_builds_of(self, library: str) -> bool:
        return all(self._builds_of(library)) and self.library_differs(library)

    def _library_differs(self, library: str) -> bool:
        base, head = self._builds_of(library)
        return not (base and head and (base.samefile(head) or filecmp.cmp(base, head, shallow=False)))

    def _builds_of(self, library: str) -> list[Path | None]:
        known = next(one for one in self._profiles if library in one.libraries)
        file = known.relative(str(known.libraries[library]))
        return [one.libraries.get(library) or one.find(file) for one in self._profiles]

    def _symbols_of(self, function: Function) -> set[str]:
        frames = (frame for one in self._profiles for frame in one.frames.get(function, ()))
        return {frame.symbol for frame in frames if isinstance(frame, CompiledFrame)}

    def _read_python_code(self, function: Function) -> list[list[str]]:
        paths = (one.find(function.file) for one in self._profiles)
        return [
            [one.code for one in definitions(str(path)) if one.qualified_name == function.name] if path else []
            for path in paths
        ]


def package_of(file: str) -> str:
    """A wheel keeps the libraries that it brings in a folder such as `numpy.libs`."""
    return file.partition("/")[0].partition(".")[0]


def _library_key(path: str) -> str:
    return _LIBRARY_ENDING.sub("", PurePath(path).name, count=1)
