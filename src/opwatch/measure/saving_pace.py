"""How often results may be saved while cores are measuring."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE_OF_TIME = 0.03


class SavingPace:
    """A save takes a core from the measuring, so the next one waits until that was a small share of the time."""

    def __init__(self) -> None:
        self._next_save = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    @contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._next_save = started + (time.monotonic() - started) / _SHARE_OF_TIME
