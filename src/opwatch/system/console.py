"""Results go to standard output. Messages and progress go to standard error."""

import contextlib
import logging
import os
import sys
import traceback
from typing import Any

import click
from asv.console import log
from tqdm import tqdm

from .credentials import hide, masked, remember_arguments, remember_variables

# asv prints everything that reaches the root logger, which would include these libraries' debug messages.
for _library in ("filelock", "httpcore2", "httpx2", "python_discovery", "unearth"):
    logging.getLogger(_library).setLevel(logging.ERROR)


def start_logging() -> None:
    """Turn on asv's log, for a process that asv did not start."""
    log.enable()
    hide_credentials_in_logs()


def hide_credentials_in_logs() -> None:
    """Learns this process's secrets. Covers asv's messages, before it wraps their lines, and Python's tracebacks."""
    remember_variables(os.environ)
    remember_arguments(sys.argv[1:])
    logging.getLogger().addFilter(_hide_credentials)
    sys.excepthook = lambda *error: say("".join(traceback.format_exception(*error)))


def _hide_credentials(record: logging.LogRecord) -> bool:
    record.msg, record.args = hide(record.getMessage()), ()
    return True


def show(result: str, end: str = "\n") -> None:
    click.echo(masked(result) + end, nl=False)


def say(message: str) -> None:
    # Failing to log, as on a full disk, must not change the exit code.
    with contextlib.suppress(OSError):
        log.flush()
        (tqdm.write if is_terminal() else print)(hide(message), file=sys.stderr)


def is_terminal() -> bool:
    return sys.stderr.isatty()


class _LoggedProgress(tqdm):
    """A log can't be redrawn, so it gets whole lines."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            say(str(self))


def progress(total: int, description: str, leave: bool = False) -> "tqdm[Any]":
    """A progress bar that counts cases. When the output is a log file, it gets a line every 20 seconds."""
    log.flush()
    interval = 0.2 if is_terminal() else 20.0
    return (tqdm if is_terminal() else _LoggedProgress)(
        total=total,
        desc=description,
        unit="case",
        leave=leave,
        delay=0 if leave else interval,
        mininterval=interval,
        smoothing=0,
        # So that news which finishes no case is drawn too.
        miniters=0,
        # With no columns, tqdm draws no bar.
        ncols=None if is_terminal() else 0,
        dynamic_ncols=is_terminal(),
    )
