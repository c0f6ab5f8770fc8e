"""Messages and progress go to standard error, which leaves standard output to results."""

import contextlib
import logging
import re
import sys
from typing import Any

from asv.console import log
from tqdm import tqdm

_LINE_CHARACTERS = 300

# asv prints whatever reaches the root logger, these libraries' chatter included.
for _library in ("filelock", "httpcore2", "httpx2", "python_discovery", "unearth"):
    logging.getLogger(_library).setLevel(logging.ERROR)


def say(message: str) -> None:
    # A log on a full disk must not turn an error into another exit code.
    with contextlib.suppress(OSError):
        log.flush()
        tqdm.write(message, file=sys.stderr)


def progress(total: int, description: str, leave: bool = False) -> "tqdm[Any]":
    """A bar with the time left. In a log file it is redrawn seldom."""
    log.flush()
    interval = 0.2 if sys.stderr.isatty() else 20.0
    return tqdm(
        total=total,
        desc=description,
        unit="case",
        leave=leave,
        delay=0 if leave else interval,
        mininterval=interval,
        smoothing=0,
        dynamic_ncols=True,
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def one_line(text: str | None) -> str:
    """Others' text, cut to a length and with nothing in it that a terminal would obey."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text or "").split())
    return line if len(line) <= _LINE_CHARACTERS else f"{line[:_LINE_CHARACTERS]}..."
