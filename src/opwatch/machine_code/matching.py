"""Finds the pieces of each library that the other has no equal of."""

import numpy as np

from .linking import is_among, mixed
from .pieces import Pieces


def unmatched(base: Pieces, head: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """A mask for each side.

    Pieces may refer to one another in circles, so each digest takes in those of its targets, again and again, until
    that tells no more pieces apart.
    """
    sides = (base, head)
    digests = [side.contents for side in sides]
    callees = [side.spans["name"] for side in sides]
    count = 0
    while True:
        digests = list(map(_absorb, digests, callees, (base.calls, head.calls)))
        earlier_count, count = count, _count_distinct(digests)
        if count == earlier_count:
            return ~is_among(*digests), ~is_among(*reversed(digests))
        while True:
            digests = [_absorb(own, own, side.uses) for own, side in zip(digests, sides, strict=True)]
            earlier_count, count = count, _count_distinct(digests)
            if count == earlier_count:
                break
        # Clones and statics share names, so their digests say which one is called. A changed callee is known by its
        # name alone, and so leaves its callers unchanged.
        callees = [
            side.spans["name"] + own * is_among(own, other)
            for side, own, other in zip(sides, digests, reversed(digests), strict=True)
        ]


def _absorb(digests: np.ndarray, targets: np.ndarray, links: np.ndarray) -> np.ndarray:
    digests = mixed(digests)
    np.add.at(digests, links["source"], mixed(targets[links["target"]] + links["detail"]))
    return digests


def _count_distinct(digests: list[np.ndarray]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(np.concatenate(digests))))) + 1
