"""Notes the Python files that a build's own code reads. Every Python of the build tools starts a copy of this.

A generator may read a module without importing it, as `runpy` does. Copying one into the wheel is not reading.
"""

import os
import sys

CHECKOUT_VARIABLE = "OPWATCH_CHECKOUT"
# Inside the checkout, so that it goes when the build starts afresh.
NOTES = ".git/opwatch-reads"
# These open a file on behalf of their caller.
_GO_BETWEENS = ("pathlib", "runpy", "pkgutil", "codecs", "tokenize", "fileinput", "importlib", "_frozen_importlib")


def start() -> None:
    if not (checkout := os.environ.get(CHECKOUT_VARIABLE)):
        return
    inside, notes = os.path.realpath(checkout) + os.sep, os.path.join(checkout, NOTES)

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event != "open" or not isinstance(name := arguments[0], (str, os.PathLike)):
            return
        if not str(name).endswith((".py", ".pyi")) or not (path := os.path.realpath(name)).startswith(inside):
            return
        frame = sys._getframe().f_back  # noqa: SLF001 - inspect would slow the start of every Python
        while frame and str(frame.f_globals.get("__name__")).startswith(_GO_BETWEENS):
            frame = frame.f_back
        # setuptools runs setup.py from a string, so only its globals tell the file.
        reader = frame and frame.f_globals.get("__file__")
        if reader and os.path.realpath(reader).startswith(inside):
            with open(notes, "ab") as stream:
                stream.write(os.fsencode(path) + b"\0")

    sys.addaudithook(note)
