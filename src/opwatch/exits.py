"""Exit code 1 means "slower", so no error may end in it."""

import contextlib
import signal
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
        with contextlib.suppress(OSError):
            log.flush()
    return COULD_NOT_MEASURE


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)
