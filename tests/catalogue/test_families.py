"""Each operator has one family, whatever module declares it."""

from collections import defaultdict

import pytest
from made_up_results import MadeUp, operator
from site_files import data_of
from support import ROOT

from opwatch.model.families import _OPERATORS, CATALOGUE_FAMILIES

NOT_FAMILIES = {"elementary", "algorithms", "decompositions", "other_layers", "arranging", "summaries", "links"}
DECLARATION = """
from ._harness import Case, Operator

class Mine(Operator):
    name = {name!r}
    cases = [Case((8,))]
    reference = lambda x: -x
    {framework} = lambda api, x: -x
"""


def families_in(listing):
    found = defaultdict(set)
    for case in listing["cases"]:
        found[case["operator"]].add(case["family"])
    return found


def test_no_operator_stands_in_two_families():
    assert len(" ".join(_OPERATORS.values()).split()) == len(CATALOGUE_FAMILIES)


@pytest.mark.real
def test_the_families_hold_exactly_the_catalogues_operators(workspace):
    found = families_in(workspace.report("list", "--config", str(ROOT / "asv.conf.json"), "--tier", "wide"))
    assert found == {name: {family} for name, family in CATALOGUE_FAMILIES.items()}
    assert not NOT_FAMILIES & set(CATALOGUE_FAMILIES.values())
    assert [found[name] for name in ("unique", "argsort", "fft")] == [{"sorting"}, {"sorting"}, {"fft"}]


@pytest.mark.real
def test_a_users_operator_has_the_family_of_its_first_module_unless_it_joins_one_of_ours(workspace):
    workspace.write("mine_a.py", DECLARATION.format(name="negate", framework="numpy"))
    workspace.write("mine_b.py", DECLARATION.format(name="negate", framework="torch"))
    workspace.write("mine_c.py", DECLARATION.format(name="negative", framework="torch"))
    workspace.write("mine_d.py", "def time_plain(): pass")
    found = families_in(workspace.report("list", "--bench", "^mine_[bcd]"))
    assert found == {"negate": {"mine_a"}, "negative": {"pointwise"}, None: {None}}


def test_stored_results_are_shown_by_family_and_not_by_module(tmp_path):
    modules = [("unique", "algorithms"), ("unique", "sorting"), ("svd", "decompositions"), ("negate", "mine")]
    made = MadeUp(tmp_path, [operator(*one) for one in modules], 2).store(*[[1, 2]] * 4).publish()
    assert "family" not in (made.project.results_dir / "benchmarks.json").read_text()
    overview = data_of(made.site, f"overview/{data_of(made.site, 'overview.json')['time']['']}.json")
    shown = {family["name"]: [one["name"] for one in family["operators"]] for family in overview}
    assert shown == {"sorting": ["unique"], "linalg": ["svd"], "mine": ["negate"]}
