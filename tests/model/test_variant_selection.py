"""The tiers, and the options that select by pass, metric, type, layout and mode."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.contract.facts import BenchmarkFacts, CaseFacts, MetricFacts, Pass, Tier
from opwatch.model.case import Benchmark, Case
from opwatch.model.grid import parse_shape, parse_value
from opwatch.model.selection import Selection
from opwatch.system.errors import OpwatchError

CASES = [
    Case(
        f"f.Op.time_{direction}('{tier} {dtype}')",
        Benchmark("f.Op.time", BenchmarkFacts(MetricFacts("time"), operator="op", aliases=("conv",), pass_=direction)),
        CaseFacts(tier, work=dtype, dtype=dtype, layout="contiguous"),
    )
    for tier, dtype, direction in product(Tier, ["float32", "float64", "int8"], Pass)
]


def test_wide_and_full_each_include_standard_but_not_each_other():
    tiers = {str(tier): {str(case.tier) for case in Selection(tier=tier).pick(CASES)} for tier in Tier}
    assert tiers["wide"] == {"smoke", "standard", "wide"}
    assert tiers["full"] == {"smoke", "standard", "full"}
    assert Selection(tier=None).pick(CASES) == CASES


def test_a_repeated_option_is_a_union_and_different_ones_intersect():
    picked = Selection(tier=Tier.SMOKE, dtypes=("int8", "float64"), passes=("backward",)).pick(CASES)
    assert [(case.facts.dtype, case.pass_) for case in picked] == [("float64", "backward"), ("int8", "backward")]


def test_a_value_that_no_case_has_is_named():
    assert "Did you mean 'float64'" in Selection(dtypes=("int8", "flaot64")).warnings(CASES)[0]
    narrow = Selection(("int8",), dtypes=("int8", "float64"))
    assert narrow.warnings(CASES) == ["No selected case has --dtype float64. `--tier wide` has more."]
    with pytest.raises(OpwatchError, match=r"none has --layout strided \(there is contiguous\). `--tier wide`"):
        Selection(layouts=("strided",)).pick(CASES)


def test_a_name_in_the_wide_tier_does_not_change_what_a_pattern_means_in_another():
    benchmark = Benchmark("g.conv.time", BenchmarkFacts(MetricFacts("time"), operator="other"))
    new = Case("g.conv.time()", benchmark, CaseFacts(Tier.WIDE))
    assert Selection(("conv",)).pick([*CASES, new]) == Selection(("conv",)).pick(CASES)


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=8))
def test_a_shape_is_read_as_it_is_written(sizes):
    assert parse_shape("x".join(map(str, sizes))) == tuple(sizes)


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("-0.5", -0.5), ("true", True), ("None", None), ("3x2", (3, 2)), ("0x2", (0, 2)), ("a b", "a b")],
)
def test_a_parameters_value_has_its_natural_type(text, value):
    assert (parse_value(text), type(parse_value(text))) == (value, type(value))
