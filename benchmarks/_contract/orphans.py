"""Keeps a worker's processes, and a script's runs, from outliving a killed host."""

import ctypes
import signal

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """An idle process exits when its pipe closes, but one that hangs or is paused would not."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
