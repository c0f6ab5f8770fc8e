"""Records which code runs. Python is traced only while no clock runs, and a breakpoint costs nothing until it fires."""

from __future__ import annotations

import cProfile
import gc
import hashlib
import os
import re
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import CodeType, ModuleType
from typing import Any, TypeVar

import asv_runner

from ...asv_compat import runner
from ...contract.messages import ImportTrace, Traced, Watch
from .breakpoints import Breakpoints, loaded_libraries

# Audit events after which code may run out of the tracer's sight.
_ESCAPES = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec", "socket.connect")
# The same, for built-in functions that have no audit event in some versions of Python.
_SPAWNING_BUILTINS = re.compile(r"fork_exec|_thread\.start")
# Set in the flags of a function's code, and not in those of a module's or a class's body.
_CO_OPTIMIZED = 1
# Code that uses one of these can read a variable by a computed name, or by none.
_LOOKUPS = {
    *("getattr", "hasattr", "__getattribute__", "attrgetter", "getattr_static", "getmembers", "getmembers_static"),
    *("vars", "dir", "globals", "locals", "__dict__", "__globals__", "f_globals", "eval", "exec"),
}
_DOCSTRING_READERS = {"__doc__", "getdoc"}
_NO_BREAKPOINTS = "may run changed compiled code, and breakpoints can't tell: {}"
_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
_RUNNERS = tuple(os.path.join(os.path.dirname(file), "") for file in (__file__, runner.__file__, asv_runner.__file__))
_Result = TypeVar("_Result")
_active: Tracer | None = None
_has_audit_hook = False


class Tracer:
    def __init__(self, watch: Watch) -> None:
        global _has_audit_hook
        self._watch = watch
        self._root = os.path.join(watch.root, "")
        self._unseen = tuple(os.path.join(self._root, name) for name in watch.unseen)
        # By identity, because equal code objects can lie in different files.
        self._code: dict[int, CodeType] = {}
        # Why the trace may be missing something, in words that follow "it".
        self._doubt: str | None = None
        self._escaped = False
        # How many of the processes that the present action has started only compute references.
        self._referees = 0
        self._breakpoints: Breakpoints | None = None
        try:
            self._breakpoints = Breakpoints(watch.breakpoints) if watch.breakpoints else None
        except OSError as error:
            self._doubt = _NO_BREAKPOINTS.format(error)
        if not _has_audit_hook:
            _has_audit_hook = True
            sys.addaudithook(_audit)

    def run(self, action: Callable[[], _Result]) -> _Result:
        return self._profile(action)[0]

    def digest_of(self, action: Callable[[], Any]) -> str:
        """A digest of which functions the action calls, and how often."""
        was_collecting = gc.isenabled()
        # The garbage collector would call finalizers at chance moments.
        gc.disable()
        try:
            entries = self._profile(action)[1]
        finally:
            if was_collecting:
                gc.enable()
        calls: Counter[str] = Counter()
        for entry in entries:
            code = entry.code
            name = code if isinstance(code, str) else f"{self._relative(code.co_filename)}:{code.co_name}"
            calls[re.sub("0x[0-9a-f]+", "", name)] += entry.callcount
        return hashlib.sha256(repr(sorted(calls.items())).encode()).hexdigest()

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_ESCAPES) and _starts_referee(event, arguments):
            self._referees += event == "subprocess.Popen"
        elif event.startswith(_ESCAPES):
            self._escaped = True
        elif event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(self._unseen):
                self._doubt = "reads from the project's checkout"
            elif self._relative(path) in self._watch.files:
                self._doubt = "reads a changed file"

    def imports(self, benchmark_folder: str) -> ImportTrace:
        """What the traced imports have loaded and run."""
        functions: dict[str, list[int]] = {}
        words: set[str] = set()
        for code in self._code.values():
            if code.co_flags & _CO_OPTIMIZED and code.co_filename.startswith(self._root):
                functions.setdefault(self._relative(code.co_filename), []).append(code.co_firstlineno)
            elif code.co_filename.startswith(os.path.join(benchmark_folder, "")):
                words.update(code.co_names, _strings_in(code.co_consts))
        modules, (compiled_functions, opaque_libraries) = dict(self._module_files()), self._compiled_code()
        outside = {name for name, file in modules.items() if os.path.isabs(file) and "-packages" in file}
        files = {name: file for name, file in modules.items() if not os.path.isabs(file) and file.endswith(".py")}
        return ImportTrace(
            files=frozenset(files.values()),
            functions={file: frozenset(lines) for file, lines in functions.items()},
            benchmark_words=frozenset(word for word in words if word.isidentifier()),
            other_modules=frozenset(outside),
            order=tuple(files.get(name, name) for name in modules if name in files or name in outside),
            # A file of the build is the likeliest reader.
            looks_up_names=min(sorted(self._files_that_use(_LOOKUPS)), key=os.path.isabs, default=None),
            compiled_functions=compiled_functions,
            opaque_libraries=opaque_libraries,
            doubt=self._doubt,
        )

    def reached(self) -> Traced:
        """The changed functions that have run, and whether anything else may have been affected by the change."""
        watch = self._watch
        names, strings = set(watch.names), {*watch.names, *watch.strings}
        compiled_functions, opaque_libraries = self._compiled_code()
        functions = set(compiled_functions)
        is_affected = self._escaped or self._doubt is not None or bool(opaque_libraries)
        if watch.has_changed_variable:
            is_affected |= any(self._files_that_use(_LOOKUPS))
        if watch.has_changed_docstring:
            is_affected |= any(self._files_that_use(_DOCSTRING_READERS))
        if watch.files:
            is_affected |= not set(watch.files).isdisjoint(file for _, file in self._module_files())
        for code in self._code.values():
            file = self._relative(code.co_filename)
            if code.co_flags & _CO_OPTIMIZED:
                spans = watch.functions.get(file, ())
                functions |= {label for first, last, label in spans if first <= code.co_firstlineno <= last}
            is_affected = (
                is_affected
                or not names.isdisjoint(code.co_names)
                or any(name in code.co_names for name in watch.names_in_file.get(file, ()))
                or (bool(strings) and not strings.isdisjoint(_strings_in(code.co_consts)))
            )
        traced = Traced(frozenset(functions), is_affected or bool(functions))
        return self._with_code(traced) if watch.lists_code else traced

    def _compiled_code(self) -> tuple[frozenset[str], frozenset[str]]:
        """The changed functions that have been entered, and the opaque libraries that are loaded."""
        opaque = frozenset(self._watch.opaque_libraries)
        # Where the loader does not say, any of them may be loaded.
        with suppress(OSError):
            opaque = opaque and opaque.intersection(path for path, _ in loaded_libraries())
        if self._breakpoints and self._breakpoints.error:
            self._doubt = _NO_BREAKPOINTS.format(self._breakpoints.error)
        return self._breakpoints.entered() if self._breakpoints else frozenset(), opaque

    def _files_that_use(self, names: set[str]) -> Iterator[str]:
        """Python's own library, import hooks and the runners are left out, since they do so for every case."""
        for code in self._code.values():
            file = code.co_filename
            is_standard = file.startswith(("<frozen ", _STANDARD_LIBRARY)) and "-packages" not in file
            is_left_out = is_standard or code.co_name == "find_spec" or file.startswith(_RUNNERS)
            # The body of a module or class names `__doc__` only to store its own.
            used = names if code.co_flags & _CO_OPTIMIZED else names - {"__doc__"}
            if not (is_left_out or used.isdisjoint(code.co_names)):
                yield self._relative(file)

    def _with_code(self, traced: Traced) -> Traced:
        by_file: dict[str, list[str]] = {}
        for code in self._code.values():
            if code.co_filename.startswith(self._root):
                by_file.setdefault(self._relative(code.co_filename), []).append(code.co_name)
        names = tuple({name for code in self._code.values() for name in code.co_names})
        return replace(traced, code={file: tuple(own) for file, own in by_file.items()}, names=names)

    def _profile(self, action: Callable[[], Any]) -> tuple[Any, list[Any]]:
        global _active
        self._referees = 0
        _active, profile = self, cProfile.Profile(subcalls=False)
        try:
            profile.enable()
            result = action()
        finally:
            # From Python 3.12, starting a second profiler is an error instead.
            was_replaced = sys.version_info < (3, 12) and sys.getprofile() is not profile
            profile.disable()
            _active = None
        entries = profile.getstats()
        spawning = (entry for entry in entries if isinstance(entry.code, str) and _SPAWNING_BUILTINS.search(entry.code))
        has_spawned = sum(entry.callcount for entry in spawning) > self._referees
        self._escaped |= was_replaced or has_spawned or threading.active_count() > 1
        self._code.update((id(entry.code), entry.code) for entry in entries if not isinstance(entry.code, str))
        return result, entries

    def _module_files(self) -> Iterator[tuple[str, str]]:
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType):
                # Not `getattr`, which would load a lazy module.
                file = object.__getattribute__(module, "__dict__").get("__file__")
                if isinstance(file, str):
                    yield name, self._relative(file)

    def _relative(self, file: str) -> str:
        return file[len(self._root) :].replace(os.sep, "/") if file.startswith(self._root) else file


def _starts_referee(event: str, arguments: tuple[Any, ...]) -> bool:
    """The catalogue has references computed by the host's NumPy, which is no part of either build."""
    return event in ("subprocess.Popen", "os.posix_spawn") and ".check.reference_process import" in str(arguments[1])


def _strings_in(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
            # As in attrgetter("a.b") or "{0.b}".format. A text with spaces is more likely a docstring.
            yield from () if " " in constant else re.findall(r"\w+", constant)
        elif isinstance(constant, (tuple, frozenset)):
            yield from _strings_in(constant)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _active is not None:
        _active.note(event, arguments)
