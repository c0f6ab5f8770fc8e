"""The shortcut for plain series against asv's solver, and summary graphs against asv's own."""

import numpy as np
import pytest
from asv.graph import Graph, make_summary_graph

from opwatch.asv_compat.graphs import ArrayGraph, _summary
from opwatch.asv_compat.step_detection import Curve, by_shortcut, by_solver

LENGTH = 120


def noisy(rng):
    return rng.normal(0, 0.02, LENGTH)


def spiky(rng):
    return 0.02 * abs(rng.standard_t(2, LENGTH))


def lingering(rng):
    return np.convolve(noisy(rng), 0.6 ** np.arange(10))[:LENGTH]


def drifting(rng):
    return noisy(rng) + np.linspace(0, rng.normal(0, 0.05), LENGTH)


def coarse(rng):
    return np.round(noisy(rng) / 0.02) * 0.02


def exact(rng):
    return np.zeros(LENGTH)


@pytest.mark.parametrize("noise", [noisy, spiky, lingering, drifting, coarse, exact])
def test_the_shortcut_nearly_always_answers_as_the_solver_does(noise):
    rng, agreements = np.random.default_rng(0), []
    for _ in range(100):
        steps = sum((np.arange(LENGTH) >= rng.integers(LENGTH)) * rng.normal(0, 0.3) for _ in range(rng.integers(3)))
        values = np.where(rng.random(LENGTH) < 0.03, np.nan, np.exp(steps + noise(rng)))
        weights = np.where(rng.random(LENGTH) < 0.2, np.nan, rng.lognormal(5, 0.3, LENGTH))
        series = Curve(2 * np.arange(LENGTH), values, weights)
        if (found := by_shortcut(series)) is not None:
            agreements.append(found == by_solver(series))
    assert len(agreements) >= (80 if noise in (noisy, exact) else 25)
    assert np.mean(agreements) >= 0.97


def test_a_jump_in_the_newest_revision_needs_no_solver():
    values = np.append(np.exp(noisy(np.random.default_rng(0))), 2)
    series = Curve(np.arange(LENGTH + 1), values, np.full(LENGTH + 1, np.nan))
    assert by_shortcut(series) == by_solver(series)
    assert by_shortcut(series)[-1] == (LENGTH, LENGTH + 1, 2, 2, 0)


def test_the_summary_of_a_long_history_is_resampled_as_in_asv():
    rng = np.random.default_rng(0)
    revisions = np.sort(rng.choice(2000, 500, replace=False))
    values = np.where(rng.random((500, 3)) < 0.4, np.nan, rng.normal(1, 1, (500, 3)))
    values[100:200, 0] = np.nan
    stock = Graph("name", {})
    for revision, row in zip(revisions.tolist(), values.tolist(), strict=True):
        stock.add_data_point(revision, row)
    ours = _summary([ArrayGraph("name", {}, revisions, values, values * np.nan, is_scalar=False)])
    np.testing.assert_allclose(*(np.array(one.get_data(), float) for one in (ours, make_summary_graph([stock]))))
