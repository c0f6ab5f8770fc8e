"""Finds the plateaus of a series whose shape is beyond doubt, at a small part of the cost of asv's solver.

asv looks for the levels that minimise `price * plateaus + log(floor + deviation)`, where the deviation is weighted and
absolute, and allows for noise that carries over from one point to the next. This proposes levels by splitting, and
answers only if no similar fit comes near them by that measure.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# In a shorter series, chance decides too much of what asv finds.
_MIN_POINTS = 30
_MAX_PLATEAUS = 6
# In units of what a step must gain to pay its price. Between the two, a step is in doubt.
_NO_STEP, _SURE_STEP = 0.6, 1.4
# How much worse the second best place for a step must fit, in units of one point's mean deviation.
_SURE_PLACE = 0.25
# How much worse an exact fit must score. A fit that is nearly exact may score a little better than it.
_SURE_INEXACT = 2
# The least noise that asv assumes is a share of the smallest step, or with fewer than two steps, of the lowest level.
_FLOOR_OF_STEP, _FLOOR_OF_LEVEL = 0.1, 0.001
_CARRY_OVERS = np.linspace(-0.4, 1, 8)[:, None]
# The heights at which an excursion is looked for, in units of one point's mean deviation.
_HEIGHTS = np.array([-9, -3, -1, 1, 3, 9])[:, None]


class Piece(NamedTuple):
    start: int
    end: int
    level: float
    # The sum of the weighted distances from the level.
    deviation: float


def plain_steps(values: np.ndarray, weights: np.ndarray) -> list[Piece] | None:
    """None if the series is in doubt. The values must be finite, and the weights positive with a median near 1."""
    if len(values) < _MIN_POINTS:
        return None
    series = _Series(values, weights)
    pieces = series.proposal()
    return pieces if pieces and series.is_beyond_doubt(pieces) else None


class _Series:
    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self._values, self._weights = values, weights
        self._price = 4 * math.log(len(values)) / len(values)
        self._whole = self._piece(0, len(values))

    def proposal(self) -> list[Piece] | None:
        """Makes the best split for as long as it might pay. None if there are too many."""
        pieces = [self._whole]
        splits = [self._split(self._whole)]
        while len(pieces) <= _MAX_PLATEAUS:
            best = max(range(len(pieces)), key=lambda index: splits[index][0])
            gain, halves = splits[best]
            if gain <= _NO_STEP * self._price * (sum(piece.deviation for piece in pieces) - gain):
                return pieces
            pieces[best : best + 1] = halves
            splits[best : best + 1] = map(self._split, halves)
        return None

    def is_beyond_doubt(self, pieces: list[Piece]) -> bool:
        residuals = self._residuals(pieces)
        noise, floor = self._noise(residuals), _floor(pieces)
        worth = self._price * noise
        # asv's floor depends on the steps, so one that is large beside the noise can pay for a step by itself.
        if noise and floor > _NO_STEP * worth:
            return False
        if noise and (self._hides_a_step(pieces, residuals, noise) or self._exact_fit_might_win(len(pieces), noise)):
            return False
        if len(pieces) == 1:
            return True
        simpler = [[self._whole]]
        for index, (left, right) in enumerate(pairwise(pieces)):
            costs = self._costs_of_places(left, right)
            costs -= costs[left.end - left.start - 1]
            if np.count_nonzero(costs <= _SURE_PLACE * noise / len(residuals)) > 1:
                return False
            if len(pieces) > 2:
                simpler.append([*pieces[:index], self._piece(left.start, right.end), *pieces[index + 2 :]])
        return all(
            self._noise(self._residuals(fewer)) + _floor(fewer)
            > (noise + floor) * math.exp(_SURE_STEP * self._price * (len(pieces) - len(fewer)))
            for fewer in simpler
        )

    def _piece(self, start: int, end: int) -> Piece:
        values, weights = self._values[start:end], self._weights[start:end]
        order = values.argsort()
        below = weights[order].cumsum()
        middle = below.searchsorted(below[-1] / 2)
        level = values[order[middle]]
        if below[middle] == below[-1] / 2:
            level = (level + values[order[middle + 1]]) / 2
        # A running sum rounds as asv's does.
        return Piece(start, end, float(level), float((weights * abs(values - level)).cumsum()[-1]))

    def _split(self, piece: Piece) -> tuple[float, list[Piece]]:
        """The gain, and the two halves. The means suggest a place, and the medians then correct it."""
        start, end = piece.start, piece.end
        if not piece.deviation:
            return 0, []
        weights = self._weights[start:end]
        mass, sums = weights.cumsum(), (weights * (self._values[start:end] - piece.level)).cumsum()
        shares = mass[:-1] / mass[-1]
        place = start + 1 + int(((sums[:-1] - shares * sums[-1]) ** 2 / (shares * (1 - shares))).argmax())
        left, right = self._piece(start, place), self._piece(place, end)
        if (better := start + 1 + int(self._costs_of_places(left, right).argmin())) != place:
            left, right = self._piece(start, better), self._piece(better, end)
        return piece.deviation - left.deviation - right.deviation, [left, right]

    def _costs_of_places(self, left: Piece, right: Piece) -> np.ndarray:
        """Up to a constant, the deviation if the step between the two levels came after each point but the last."""
        span = slice(left.start, right.end - 1)
        values = self._values[span]
        return (self._weights[span] * (abs(values - left.level) - abs(values - right.level))).cumsum()

    def _residuals(self, pieces: list[Piece]) -> np.ndarray:
        residuals = self._values.copy()
        for piece in pieces:
            residuals[piece.start : piece.end] -= piece.level
        return residuals

    def _noise(self, residuals: np.ndarray) -> float:
        """The deviation that is left once each residual has explained what it can of the next."""
        left = (abs(residuals[1:] - _CARRY_OVERS * residuals[:-1]) * self._weights[1:]).sum(axis=1)
        return float(left.min() + abs(residuals[0]) * self._weights[0])

    def _exact_fit_might_win(self, plateaus: int, noise: float) -> bool:
        """Coarse values, such as counts of memory pages, repeat. A step at every change may then cost less."""
        changes = abs(np.diff(self._values))
        changes = changes[changes > 0]
        extra_steps = len(changes) + 1 - plateaus
        return self._price * extra_steps < math.log(noise / (_FLOOR_OF_STEP * changes.min())) + _SURE_INEXACT

    def _hides_a_step(self, pieces: list[Piece], residuals: np.ndarray, noise: float) -> bool:
        """Whether some run of points might pay for its own level: one step at a plateau's edge, and two inside it."""
        heights = np.vstack([_HEIGHTS * noise / len(residuals), [[residuals.min()], [residuals.max()]]])
        gains = np.zeros((len(heights), len(residuals) + 1))
        (self._weights * (abs(residuals) - abs(residuals - heights))).cumsum(axis=1, out=gains[:, 1:])
        limit = _NO_STEP * self._price * noise
        for piece in pieces:
            own = gains[:, piece.start : piece.end + 1]
            at_an_edge = max((own - own[:, :1]).max(), (own[:, -1:] - own).max())
            if at_an_edge > limit or (own - np.minimum.accumulate(own, axis=1)).max() > 2 * limit:
                return True
        return False


def _floor(pieces: list[Piece]) -> float:
    if len(pieces) > 2:
        return _FLOOR_OF_STEP * min(abs(right.level - left.level) for left, right in pairwise(pieces))
    return _FLOOR_OF_LEVEL * min(abs(piece.level) for piece in pieces)
