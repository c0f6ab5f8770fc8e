"""How cases are split into shards."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.contract.facts import BenchmarkFacts, CaseFacts, MetricFacts
from opwatch.model.case import Benchmark, Case
from opwatch.model.comparison import Plan
from opwatch.model.shards import Shard, estimated_ms, split

COSTS_AND_SHAPES = st.tuples(
    st.sampled_from([30, 400, 10_000]), st.sampled_from([(4, 4), (1000, 1000), (64, 64, 4096)])
)


@given(st.lists(COSTS_AND_SHAPES, max_size=40), st.integers(1, 9), st.randoms())
def test_shards_hold_each_case_once_are_even_and_ignore_the_order(facts, count, random):
    cases = [
        Case(
            f"case {index}", Benchmark("any", BenchmarkFacts(MetricFacts("any", cost_ms=cost))), CaseFacts(shape=shape)
        )
        for index, (cost, shape) in enumerate(facts)
    ]
    parts = split(cases, count)
    assert sorted(case.name for part in parts for case in part) == sorted(case.name for case in cases)
    loads = [sum(map(estimated_ms, part)) for part in parts]
    assert max(loads) - min(loads) <= max(map(estimated_ms, cases), default=0)
    assert list(map(set, split(random.sample(cases, len(cases)), count))) == list(map(set, parts))


def test_shards_share_one_runs_false_alarm_rate():
    rates = [Plan().share(Shard(index, 7).fraction).false_alarm_rate for index in range(1, 8)]
    assert sum(rates) == pytest.approx(Plan().false_alarm_rate)
