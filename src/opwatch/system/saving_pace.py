"""How often results may be saved while cores are measuring."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class SavingPace:
    """A save takes a core from the measuring, so the next one waits until that was a small share of the time."""

    def __init__(self, share_of_time: float = 0.03, quick_seconds: float = 0.0) -> None:
        """No wait follows a save that takes `quick_seconds` or less."""
        self._share_of_time, self._quick_seconds = share_of_time, quick_seconds
        self._next_save = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    @contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        seconds = time.monotonic() - started
        self._next_save = started + seconds / self._share_of_time if seconds > self._quick_seconds else started
