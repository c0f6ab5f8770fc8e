"""Helpers for the processes that run through asv's `check_output`."""

import os
from pathlib import Path
from typing import Any

from asv import util

from ...system.credentials import hide
from ..build import Build

_OUTPUT_LINES_SHOWN = 12


def run_for_asv(build: Build, args: list[str], **options: Any) -> Any:
    """Run Python in a build, for the asv commands that start their own processes."""
    # asv's runner drops PYTHONPATH unless it is also given under this name.
    build = build.with_variables(ASV_PYTHONPATH=build.variables.get("PYTHONPATH"))
    environ = build.environ(options.pop("env", os.environ))
    return util.check_output([build.python, *args], env=environ, **options)


def describe_failure(error: util.ProcessError) -> str:
    """The start of the command, how it ended, and the end of its output."""
    ending = "timed out" if error.retcode == util.TIMEOUT_RETCODE else f"exited with {error.retcode}"
    command = " ".join([Path(error.args[0]).name, *error.args[1:4]])
    return hide("\n  ".join([f"`{command}` {ending}", *last_lines(error)]))


def last_lines(error: util.ProcessError) -> list[str]:
    return [line for line in f"{error.stdout}\n{error.stderr}".splitlines() if line.strip()][-_OUTPUT_LINES_SHOWN:]
