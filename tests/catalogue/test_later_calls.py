"""Noise is not taken for a state that a user's call fills or uses up."""

from support import SUITE, host_build, run_in


def states_of(fresh):
    """Every call takes 0.1 s or 0.3 s at random, but a call on fresh state takes `fresh` times that."""
    code = f"""
        import itertools, json, random
        from unittest.mock import Mock
        from benchmarks._contract.own_work import Trial
        from benchmarks._work import later_calls

        later_calls.perf_counter = itertools.count().__next__

        def state(seed):
            draw = random.Random(seed)
            call = lambda: 0.3 if draw.random() < 0.4 else 0.1
            loaded = Mock(own_modules=list, undisturbed_seconds=lambda: {fresh} * call())
            holdings = Mock(changes=lambda: (False, False), has_any=lambda names: False)
            steps = later_calls.try_later_calls(Trial(1.0), loaded, Mock(), holdings, [call() for _ in range(200)])
            try:
                while True:
                    next(steps)
            except StopIteration as end:
                return end.value.state

        print(json.dumps([state(seed) for seed in range(200)]))
    """
    return run_in(host_build("numpy"), code, cwd=SUITE.parent)


def test_calls_that_are_often_slow_by_chance_show_no_state():
    assert states_of(1).count(None) >= 197


def test_a_slow_fresh_call_shows_among_them():
    assert None not in states_of(5)
