"""Notes each time that a build opens a file or a folder only to package it. Every Python of the build tools runs this.

`reads.py` counts all the openings, by any program, and takes those that are not noted here for reading.
"""

import os
import sys
from types import FrameType

CHECKOUT_VARIABLE = "OPWATCH_CHECKOUT"
NOTES = ".git/opwatch-copies"
# The name under which the build tools import it.
MODULE = "opwatch_note_copies"
# Raise it when earlier notes may have hidden a read. Nothing that was built on their word is then reused.
VERSION = 2
# These open a file or a folder on behalf of their caller.
_GO_BETWEENS = ("pathlib.", "os.", "glob.", "codecs.")
_PACKAGERS = (
    *("zipfile.", "wheel.", "mesonpy.", "scikit_build_core.", "pyproject_metadata.", "distutils.file_util."),
    *("setuptools._distutils.file_util.", "setuptools._vendor.wheel.", "setuptools.config."),
)


def _start() -> None:
    if not (checkout := os.environ.get(CHECKOUT_VARIABLE)):
        return
    inside, notes = os.path.realpath(checkout) + os.sep, os.path.join(checkout, NOTES)

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or not isinstance(arguments[0], (str, os.PathLike)):
            return
        # setuptools finds folders by trying to list every file, which opens nothing.
        if event != "open" and not os.path.isdir(arguments[0]):
            return
        frame = sys._getframe().f_back  # noqa: SLF001 - inspect would slow the start of every Python
        while frame and _module_of(frame).startswith(_GO_BETWEENS):
            frame = frame.f_back
        if not frame or not ((path := os.path.realpath(arguments[0])) + os.sep).startswith(inside):
            return
        # setuptools runs setup.py from a string, so only its globals tell the file.
        file = os.path.realpath(frame.f_globals.get("__file__") or checkout + "/-c")
        # Python 3.10's own importer has no file either.
        is_own_code = file.startswith(inside) and not frame.f_code.co_filename.startswith("<frozen ")
        if _packages(frame, path) if event == "open" else not is_own_code:
            with open(notes, "ab") as stream:
                stream.write(os.fsencode(path) + b"\0")

    sys.addaudithook(note)


def _packages(frame: FrameType, path: str) -> bool:
    """A copy under another name, or into another folder, may be a generator's input."""
    if _module_of(frame) == "shutil.":
        return str(frame.f_locals.get("dst")).endswith(os.path.join("", *path.split(os.sep)[-2:]))
    return _module_of(frame).startswith(_PACKAGERS)


def _module_of(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}."


# A virtualenv's Python may run a .pth file twice, but it imports only once. Two hooks would note each copy twice.
if __name__ == MODULE:
    _start()
