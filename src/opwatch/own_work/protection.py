"""Chooses how a user's files are kept from their own code, by trying each method on this machine."""

import os
import subprocess
import sys
import tempfile
from functools import cache

from ..contract import CATALOGUE
from ..contract.own_work import Protection
from ..system.errors import OpwatchError
from .work import OwnWork


@cache
def protection_for(work: OwnWork) -> Protection:
    if work.may_write:
        return Protection.NONE
    causes = []
    for method in (Protection.OVERLAY, Protection.LANDLOCK):
        if (cause := _why_not(method)) is None:
            return method
        causes.append(f"{method}: {cause}")
    raise OpwatchError(
        f"{work.title} would be run many times, and this system can't keep it from changing your files "
        f"({'; '.join(causes)}). If it may change them, add --allow-writes."
    )


def _why_not(method: Protection) -> str | None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        command = [sys.executable, "-S", "-m", "files.probe", method, os.path.realpath(folder)]
        variables = {**os.environ, "PYTHONPATH": str(CATALOGUE / "_work")}
        probe = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    return probe.stderr.strip().rpartition("\n")[2] if probe.returncode else None
