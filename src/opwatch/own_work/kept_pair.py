"""Keeps a pair of workers running between the steps of one command."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from ..measure.worker_pair import WorkerPair
from ..model.verdict import Side


class KeptPair:
    """It holds one pair at most, so that no third side is ever in memory."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._key: object = None

    def is_for(self, key: object) -> bool:
        return self._key == key

    def keep(self, key: object, pair: AbstractContextManager[WorkerPair]) -> None:
        self.release()
        self._pair, self._key = self._stack.enter_context(pair), key

    def release(self) -> None:
        self._key = None
        self._stack.close()

    @contextmanager
    def using(self, deadline: float) -> Iterator[WorkerPair]:
        """An error or a deadline may leave a worker in the middle of a request, so the pair then goes."""
        self._pair.set_deadline(deadline)
        try:
            yield self._pair
        except BaseException:
            self.release()
            raise
        if self._pair.now() > self._pair.workers[Side.BASE].deadline:
            self.release()
