"""Estimates of a ratio: from the turns of one round, and from several rounds."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
import scipy  # It loads `special` on first use, which spares the commands that need no statistics a third of a second.

from ..model.verdict import Estimate

_ROUNDS_PER_TRIMMED_VALUE = 7
# The weight of a prior variance, in rounds.
_PRIOR_ROUNDS = 4
# On identical code, a round is assumed to be r times slower with a chance of at most 1 / (2 r ** this).
_TAIL_EXPONENT = 2
# A limit on the half-width of a log interval, so that its ends stay finite.
_MAX_HALF_WIDTH = 20.0


def turn_log_ratios(first: Sequence[float], second: Sequence[float]) -> np.ndarray:
    """Log ratios of second over first, for two sides that took alternating turns.

    Each turn is compared with the other side's turns before and after it, so that steady drift cancels.
    """
    a, b = np.log(first), np.log(second)
    forward, backward = b - a, b[:-1] - a[1:]
    # Drift moves the two sets apart, and the median of both together would then fall inside the larger set.
    drift = (statistics.median(forward) - statistics.median(backward)) / 2
    return np.concatenate([forward - drift, backward + drift])


def median_and_error(log_ratios: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The median, and its standard error as estimated from the order statistics."""
    ordered = sorted(log_ratios)
    count = len(ordered)
    # Each turn is in two ratios, so only half of the ratios count as independent.
    independent = count / 2
    reach = min(math.sqrt(1 / independent), 0.5)
    outside = int((0.5 - reach) * count)
    error = (ordered[-1 - outside] - ordered[outside]) / (2 * reach) * 0.5 / math.sqrt(independent)
    return float(statistics.median(ordered)), float(error)


def chance_of_size(log_ratios: Sequence[float]) -> float:
    """The most chance that identical code has of making every round as far off as the nearest of these, on its side.

    It rests on the nearest round alone, so a wild one adds nothing. For a small change it is the sign test.
    """
    nearest = max(min(log_ratios), -max(log_ratios))
    return float((math.exp(-_TAIL_EXPONENT * nearest) / 2) ** len(log_ratios)) if nearest > 0 else 1.0


def estimate(
    log_ratios: Sequence[float], error_rate: float, prior_variance: float | None = None, bias: float = 0.0
) -> Estimate:
    """The trimmed mean of the rounds, with its two-sided Tukey-McLaughlin interval.

    With too few rounds to trim, that is Student's interval. A prior variance moderates it, so that a few rounds can't
    make it far too wide or too narrow. `bias` is what all the rounds may be off by together.
    """
    values = np.sort(log_ratios)
    count = len(values)
    trimmed = count // _ROUNDS_PER_TRIMMED_VALUE
    kept = values[trimmed : count - trimmed]
    squares = count * float(np.clip(values, kept[0], kept[-1]).var())
    degrees = len(kept) - 1
    if prior_variance is not None:
        squares, degrees = squares + _PRIOR_ROUNDS * prior_variance, degrees + _PRIOR_ROUNDS
    centre = float(kept.mean())
    quantile = -float(scipy.special.stdtrit(degrees, error_rate / 2))
    half_width = min(quantile * math.sqrt(squares / degrees / len(kept)) + bias, _MAX_HALF_WIDTH)
    return Estimate(math.exp(centre), math.exp(centre - half_width), math.exp(centre + half_width))
