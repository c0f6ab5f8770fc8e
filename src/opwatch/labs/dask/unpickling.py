"""Keeps Dask from running code that the cluster sends to this machine.

Dask unpickles results, exceptions and warnings, and its `deserializers` setting does not cover them all. The code under
test runs as the Dask worker's user, so it can make the worker send anything. A pickle can run code only by naming a
class or a function, and Python announces each such name to audit hooks.
"""

import pickletools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

# Dask pickles the type of the bytes that it sends.
_BUFFERS = (("builtins", "bytes"), ("builtins", "bytearray"), ("builtins", "memoryview"))
_open_blocks: list[None] = []


@contextmanager
def only_plain_values() -> Iterator[None]:
    """Meanwhile, Dask can unpickle only such values as numbers, text, tuples and dictionaries."""
    _add_hook()
    _open_blocks.append(None)
    try:
        yield
    finally:
        _open_blocks.pop()


def words_in(error: BaseException) -> str:
    """In place of an exception that it can't unpickle, Dask raises one that holds the pickle."""
    if len(error.args) != 1 or not isinstance(pickled := error.args[0], bytes | bytearray):
        return f"{type(error).__name__}: {error}"
    words = []
    with suppress(ValueError):
        for _, argument, _ in pickletools.genops(bytes(pickled)):
            if isinstance(argument, str) and not argument.startswith(("tblib", "unpickle_", "__")):
                words.append(argument)
    return " ".join(words)


@cache
def _add_hook() -> None:
    """A hook can't be removed."""
    sys.addaudithook(_refuse_names)


def _refuse_names(event: str, arguments: tuple[object, ...]) -> None:
    if event == "pickle.find_class" and _open_blocks and arguments not in _BUFFERS:
        caller = sys._getframe(1).f_globals.get("__name__", "")  # noqa: SLF001 - it is documented
        if caller.partition(".")[0] == "distributed":
            # With an error of this type, Dask does without a traceback and goes on.
            raise TypeError(f"it sent a pickle of {'.'.join(map(str, arguments))}, where only data is taken")
