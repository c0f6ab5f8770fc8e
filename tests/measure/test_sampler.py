"""The warm-up that a forked worker needs, on a machine whose time and page faults are made up."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from benchmarks._clock import Clock
from opwatch.measure.worker import sampler

WARM, COLD = 2e-5, 1e-4


@pytest.mark.parametrize(
    ("cold_calls", "proposed", "most_seconds"), [(0, WARM, 0.001), (100, WARM, 0.012), (10**9, COLD, 0.032)]
)
def test_an_operator_is_called_until_its_page_faults_end(monkeypatch, cold_calls, proposed, most_seconds):
    state = SimpleNamespace(calls=0, now=0.0)
    clock = Clock(lambda: None, is_asynchronous=False)
    clock.seconds_a_call, clock.batch_size = COLD, 7

    def run_batch(number):
        started = state.now
        for _ in range(clock.batch_size):
            state.now += COLD if state.calls < cold_calls else WARM
            state.calls += 1
        return (state.now - started) / clock.batch_size

    monkeypatch.setattr(sampler, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(sampler, "page_faults", lambda: min(state.calls, cold_calls))
    benchmark = Mock(asv=SimpleNamespace(number=1), **{"make_timer.return_value.timeit": run_batch})
    one = sampler.Sampler(benchmark, clock, slowdown=None, on_cpu=True)
    one.warm_pages()
    assert (one.propose()[0], clock.batch_size) == (pytest.approx(proposed), 7)
    assert state.now < most_seconds
