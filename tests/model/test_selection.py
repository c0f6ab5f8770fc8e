"""What --bench and operators' names select."""

import json
import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opwatch.contract.facts import BenchmarkFacts, CaseFacts, MetricFacts, Tier
from opwatch.model.case import Benchmark, Case
from opwatch.model.patterns import branches
from opwatch.model.selection import Selection
from opwatch.plugin.selection import selection_from
from opwatch.report.reproduce import exact_pattern
from opwatch.report.site.accepted import Accepted, accepted_reasons
from opwatch.system.errors import OpwatchError

ALIASES = {
    "convolution_2d": ("conv2d",),
    "grouped_convolution_2d": ("conv2d", "convolution_2d"),
    "attention": ("scaled_dot_product_attention",),
    "max_unpool_2d": ("max_unpool2d",),
    "max_pooling_2d": ("max_pool2d",),
    "batch_matmul": ("bmm",),
    "add_at": ("scatter_add",),
    "power": ("pow",),
}


def released_cases():
    """The first release's cases of one method, with a few aliases and a plain benchmark."""
    rows = json.loads((Path(__file__).parents[1] / "released/samples/cases.json").read_text())
    for owner, operator, methods, _, arguments in rows:
        facts = BenchmarkFacts(MetricFacts("time"), operator=operator, aliases=ALIASES.get(operator, ()))
        benchmark = Benchmark(f"{owner}.{methods.split()[0]}", facts)
        for one in (one for one in arguments if "cuda" not in one):
            tier = Tier.FULL if operator == "prelu" else Tier.STANDARD
            yield Case(f"{benchmark.name}({one})", benchmark, CaseFacts(tier))
    yield Case("plain.Suite.time_read('a|b')", Benchmark("plain.Suite.time_read"))


CASES = list(dict.fromkeys(released_cases()))


def operators(*patterns, **conditions):
    return {case.operator for case in Selection(patterns, Tier.FULL, **conditions).pick(CASES)}


def warnings(*patterns):
    return Selection(patterns).warnings(CASES)


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("argsort|add_at|softmax", "argsort add_at softmax"),
        ("^(?:argsort|softmax)$", "argsort softmax"),
        # Its family, and its module.
        ("attention.scaled_dot_product_attention", "attention"),
        ("recurrent.attention", "attention"),
        ("(softmax|unpool)", "softmax max_unpool_2d max_unpool_3d"),
        ("conv2d", "convolution_2d grouped_convolution_2d"),
        ("Conv2d", "convolution_2d grouped_convolution_2d"),
        ("torch.nn.functional.conv2d", "convolution_2d grouped_convolution_2d"),
        ("aten::bmm", "batch_matmul"),
        ("CONVOLUTION_2D", "convolution_2d"),
        ("unpool", "max_unpool_2d max_unpool_3d"),
        ("scaled_dot_product_attention", "attention"),
        ("MaxPool2d", "max_pooling_2d"),
        ("ReLU", "relu"),
        ("log-softmax", "log_softmax"),
        ("layer norm", "layer_normalization"),
        ("activation.log_softmax.time", "log_softmax"),
        ("^max_unpool_[23]d", "max_unpool_2d max_unpool_3d"),
        (r"^(?!log_)\w*softmax$", "softmax"),
    ],
)
def test_a_natural_name_selects_what_was_meant(pattern, meant):
    assert operators(pattern) == set(meant.split())


def test_an_operators_name_can_stand_for_its_class():
    natural, written = (Selection((f"{one}.*channels_last",)).pick(CASES) for one in ("max_unpool_2d", "MaxUnpool2D"))
    assert natural == written
    assert all("channels_last" in case.name for case in natural)


WORDS = sorted({word for case in CASES for word in [*re.findall(r"\w+", case.name), case.operator or "x"]})
word = st.builds(
    lambda text, start, length, change: change(text[start : start + length] or text),
    st.sampled_from([*WORDS, *(alias for names in ALIASES.values() for alias in names)]),
    st.sampled_from([0, 0, 1, 3]),
    st.sampled_from([3, 5, 50, 50]),
    st.sampled_from([str, str, str.lower, str.upper, str.title]),
)


def expressions(leaves):
    forms = ["{}|{}", "{}|{}", "({}|{})", "{}.*{}", "(?:{}|{})?", "^{}|{}$", "({})({})", r"{}\|{}", "[](|]|{}|{}"]
    return st.recursive(leaves, lambda one: st.builds(str.format, st.sampled_from(forms), one, one), max_leaves=5)


def selected_by_first_release(pattern, tier):
    matches = (case for case in CASES if pattern in (case.operator, case.name) or re.search(pattern, case.name))
    return [case for case in matches if tier.includes(case.tier)]


@settings(max_examples=150)
@given(expressions(word) | st.sampled_from([case.name for case in CASES]), st.sampled_from([Tier.STANDARD, Tier.FULL]))
def test_a_pattern_selects_all_that_it_did_in_the_first_release_or_says_so(pattern, tier):
    selection = Selection((pattern,), tier)
    if (before := selected_by_first_release(pattern, tier)) and "other words" not in str(selection.readings(CASES)):
        assert set(selection.pick(CASES)) >= set(before)


@given(st.sampled_from(CASES))
def test_a_cases_name_and_the_pattern_that_reports_print_select_it_alone(case):
    for pattern in (case.name, exact_pattern(case)):
        assert Selection((pattern,), None).pick_to_measure(CASES) == [case]


def test_every_operators_name_selects_what_it_did_in_the_first_release_but_for_the_inside_of_words():
    for name in {case.operator for case in CASES} - {None}:
        before = selected_by_first_release(name, Tier.FULL)
        meant = [case for case in before if case.operator == name or re.search(f"(?<![A-Za-z]){name}", case.name)]
        assert Selection((name,), Tier.FULL).pick(CASES) == meant


@given(word, word)
def test_alternatives_mean_what_separate_patterns_do(one, other):
    assert Selection((f"{one}|{other}",)).in_any_tier(CASES) == Selection((one, other)).in_any_tier(CASES)


@given(expressions(st.text("abc", max_size=2)), st.lists(st.text("abc|(", max_size=5), min_size=10, max_size=10))
def test_the_branches_together_match_what_the_pattern_does(pattern, texts):
    for text in texts:
        assert any(re.search(branch, text) for branch in branches(pattern)) == bool(re.search(pattern, text))


def test_many_groups_do_not_multiply_without_bound():
    assert len(branches("(a|b)" * 40)) <= 500


def test_an_operators_name_is_not_found_inside_other_words():
    assert operators("relu|conv2d") == {"relu", "convolution_2d", "grouped_convolution_2d"}
    assert operators("relu.*time") == {"relu"}
    (warning,) = Selection(("relu|conv2d",), Tier.FULL).warnings(CASES)
    assert warning.endswith("'.*relu' would be.")
    assert operators(".*relu") == {"crelu", "prelu"}


@pytest.mark.parametrize("patterns", [("argsort|softmx",), ("Argsort|softmx",), ("argsort", "softmx")])
def test_a_misspelt_name_among_others_is_pointed_out(patterns):
    assert operators(*patterns) == {"argsort"}
    assert warnings(*patterns) == ["--bench: no name matches 'softmx'. Did you mean 'softmax'?"]


def test_a_partial_name_says_what_it_was_taken_to_mean():
    assert warnings("unpool") == [
        "No operator here is named 'unpool', so it is taken to mean max_unpool_2d, max_unpool_3d."
    ]


@pytest.mark.parametrize(
    "pattern",
    ["softmax", "conv2d", "argsort|add_at", "Relu|Tanh", "(Relu|MaxUnpool2D).*(256x1024|kernel)", CASES[-1].name],
)
def test_a_pattern_that_gets_what_it_names_has_no_warning(pattern):
    assert warnings(pattern) == []


def test_the_tier_has_no_say_in_what_a_pattern_means():
    assert operators("Prelu|TANH") == {"prelu", "tanh"}
    with pytest.raises(OpwatchError, match="'Prelu': none that matches is in the standard tier"):
        Selection(("Prelu|TANH",)).pick_to_measure(CASES)


def test_a_plain_benchmark_is_matched_only_as_asv_matches_it():
    assert operators("Suite.time_read") == {None}
    with pytest.raises(OpwatchError, match="Did you mean 'Suite'"):
        operators("suite")


def test_asvs_commands_and_other_machines_select_the_same():
    selection = selection_from(["conv2d|unpool"])
    picked = Selection(("conv2d", "unpool")).pick(CASES)
    assert selection.pick(CASES) == pickle.loads(pickle.dumps(selection)).pick(CASES) == picked
    assert Selection.of(case.name for case in picked[::2]).pick(CASES) == picked[::2]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("relu", "relu"),
        ("max", "max"),
        ("convolution_2d", "convolution_2d"),
        ("F.conv2d", "convolution_2d grouped_convolution_2d"),
        ("Softmax|pow", "softmax power"),
        ("unpool", "max_unpool_2d max_unpool_3d"),
    ],
)
def test_versus_takes_natural_names(name, meant):
    assert operators(operators=(name,)) == set(meant.split())


@pytest.mark.parametrize("name", ["softmx", "relu|softmx", "softmax(", "backward"])
def test_versus_refuses_a_name_that_no_operator_has(name):
    with pytest.raises(OpwatchError, match=r"Unknown operator .* for this framework or project"):
        operators(operators=(name,))


def test_an_accepted_regression_is_named_as_for_bench(capsys):
    written = [("a", "conv2d"), ("a", "softmax"), ("a", "grouped_convolution_2d"), ("a", "softmx"), ("b", "")]
    reasons = accepted_reasons([Accepted(commit=at, bench=name, reason=name or "all") for at, name in written], CASES)
    assert {(case.operator, reasons["a", case.name]) for case in CASES if ("a", case.name) in reasons} == {
        ("convolution_2d", "conv2d"),
        ("grouped_convolution_2d", "conv2d"),
        ("softmax", "softmax"),
    }
    assert {reasons["b", case.name] for case in CASES} == {"all"}
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.endswith("no name matches 'softmx'. Did you mean 'softmax'?")
