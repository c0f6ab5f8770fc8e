"""Spares a new build the compiling of Python files that a neighbouring build has too."""

import contextlib
import os
from pathlib import Path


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
