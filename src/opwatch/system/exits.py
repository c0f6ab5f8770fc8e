"""Exit codes. Python and asv exit with 1 on an error, but here 1 means "slower", so errors are mapped to 2."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TypeVar

from asv.console import log
from asv.util import UserError

from .console import say
from .interrupts import Interruption, is_handling_interrupt

_Result = TypeVar("_Result")


class ExitCode(IntEnum):
    OK = 0
    SLOWER = 1
    COULD_NOT_MEASURE = 2
    BROKEN = 3

    @classmethod
    def worst(cls, codes: Iterable["ExitCode"]) -> "ExitCode":
        """A finding takes precedence over a failure to measure something else."""
        return max(codes, key=[cls.OK, cls.COULD_NOT_MEASURE, cls.SLOWER, cls.BROKEN].index, default=cls.OK)


def exit_code_of(command: Callable[[], int | None]) -> int:
    """Run a command, and turn any error or signal into a message and an exit code."""
    return interruptible(lambda: _with_errors_reported(command))


def interruptible(command: Callable[[], _Result]) -> _Result | int:
    """Run a command that SIGINT and SIGTERM interrupt. After a signal, the exit code is always the signal's."""
    interruption = Interruption()
    try:
        with interruption.watching():
            result = command()
        if interruption.number is None:
            return result
    except KeyboardInterrupt as interrupt:
        interruption.number = interruption.number or (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except BaseException:
        # asv, for one, turns an interrupt into an error.
        if interruption.number is None:
            raise
    say("Interrupted.")
    _flush_output()
    return 128 + int(interruption.number or signal.SIGINT)


def _with_errors_reported(command: Callable[[], int | None]) -> int:
    try:
        return int(command() or ExitCode.OK)
    except Exception as error:
        if not is_handling_interrupt():
            say(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc())
        return int(ExitCode.COULD_NOT_MEASURE)
    finally:
        _flush_output()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            log.flush()
            stream.flush()
        except OSError:
            # The pipe is closed or the disk is full. asv and Python would flush again and set their own exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
