"""The samples of a round in which each is a run of a new process, as for a whole script."""

import math
import statistics

from ..stats.estimators import median_and_error
from .pair import RoundOptions, RoundResult

# A round may take this many times as long as its parents took to start.
_TIME_FOR_PARENTS = 2
_LEAST_PAIRS_FOR_ERROR = 6
# A ratio this large is plain after one pair, and after more. Its round does not make up for the start of its parents.
_PLAIN_AT_ONCE, _PLAIN = 2.5, 1.5


class Runs:
    """Getting a run ready takes a while, so a run is compared only with the other side's that came right beside it."""

    def __init__(self, base_seconds: float, head_seconds: float) -> None:
        self._base_seconds: list[float] = []
        self._log_ratios: list[float] = []
        self.add(base_seconds, head_seconds)

    def add(self, base_seconds: float, head_seconds: float) -> None:
        self._base_seconds.append(base_seconds)
        self._log_ratios.append(math.log(max(head_seconds, 1e-12) / max(base_seconds, 1e-12)))

    def wants_more(self, seconds_spent: float, options: RoundOptions) -> bool:
        pairs, so_far = len(self._log_ratios), self.result()
        is_plain = abs(so_far.log_ratio) > math.log(_PLAIN if pairs > 1 else _PLAIN_AT_ONCE)
        limit = max(options.max_seconds, 0 if is_plain else _TIME_FOR_PARENTS * options.parents_seconds)
        is_precise = pairs >= _LEAST_PAIRS_FOR_ERROR and (so_far.error or 0) < options.target_error
        return seconds_spent * (1 + 1 / pairs) < limit and not is_precise

    def result(self) -> RoundResult:
        # It expects each turn to be in two ratios.
        log_ratio, error = median_and_error(self._log_ratios * 2)
        return RoundResult(
            log_ratio, error if len(self._log_ratios) > 1 else None, statistics.median(self._base_seconds)
        )
