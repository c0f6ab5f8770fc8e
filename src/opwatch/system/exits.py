"""Exit codes. Python and asv exit with 1 on an error, but here 1 means "slower", so errors are mapped to 2."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from enum import IntEnum

from asv.console import log
from asv.util import UserError

from .console import say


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
    # Treat SIGTERM like Ctrl-C, so that workers are stopped and partial files are removed.
    signal.signal(signal.SIGTERM, _raise_interrupt)
    try:
        return int(command() or ExitCode.OK)
    except KeyboardInterrupt as interrupt:
        say("Interrupted.")
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except (UserError, OSError) as error:
        say(str(error))
    except Exception:
        say(traceback.format_exc())
    finally:
        _flush_output()
    return int(ExitCode.COULD_NOT_MEASURE)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            log.flush()
            stream.flush()
        except OSError:
            # The pipe is closed or the disk is full. asv and Python would flush again and set their own exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _raise_interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)
