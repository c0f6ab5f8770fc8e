"""Exit code 1 means "slower", so no error may end in it."""

import os
import signal
import sys
import traceback
from collections.abc import Callable

from asv.console import log
from asv.util import UserError

from .console import say
from .errors import COULD_NOT_MEASURE


def exit_code_of(command: Callable[[], int | None]) -> int:
    # As for Ctrl-C, so that workers are ended and half-made files removed.
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        return command() or 0
    except KeyboardInterrupt as interrupt:
        say("Interrupted.")
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except (UserError, OSError) as error:
        say(str(error))
    except Exception:
        say(traceback.format_exc())
    finally:
        _flush()
    return COULD_NOT_MEASURE


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            log.flush()
            stream.flush()
        except OSError:
            # A closed pipe or a full disk. asv and Python would each flush again, and exit with a code of their own.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)
