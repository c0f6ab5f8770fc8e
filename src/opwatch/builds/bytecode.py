"""Spares workers the compiling of Python files that have been compiled before."""

import atexit
import contextlib
import os
import shutil
import tempfile
import threading
from functools import cache
from pathlib import Path

_making_folder = threading.Lock()


def command_folder() -> str:
    """Where this command's workers keep what they compile. The catalogue's `_bytecode.py` does that."""
    with _making_folder:
        # The temporary folder changes with the project's lock, and is the only one that a user's script may write in.
        return _new_folder_in(tempfile.gettempdir())


@cache
def _new_folder_in(parent: str) -> str:
    folder = tempfile.mkdtemp(prefix="opwatch-bytecode-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def share_bytecode(donor: Path, site: Path) -> None:
    """Python trusts bytecode if its source has the recorded size and time, so an equal file is given that time."""
    for bytecode in donor.glob("**/__pycache__/*.pyc"):
        place = bytecode.relative_to(donor)
        source = place.parent.parent / f"{place.name.partition('.')[0]}.py"
        # Whatever is missing or can't be linked is compiled as usual.
        with contextlib.suppress(OSError):
            if not (site / place).exists() and (donor / source).read_bytes() == (site / source).read_bytes():
                times = (donor / source).stat()
                (site / place.parent).mkdir(exist_ok=True)
                os.link(bytecode, site / place)
                os.utime(site / source, ns=(times.st_atime_ns, times.st_mtime_ns))
