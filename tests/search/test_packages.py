"""The search for a package, on environments whose times are known."""

import math

from hypothesis import given
from hypothesis import strategies as st

from opwatch.model.verdict import Outcome, Verdict
from opwatch.search.packages import PackageSearch

NAMES = [f"p{number:02}" for number in range(25)]


def outcome(ratio):
    verdict = Verdict.SLOWER if ratio > 1.03 else Verdict.FASTER if ratio < 1 / 1.03 else Verdict.SAME
    facts = {"metric": "time", "unit": "seconds", "version": "", "factor": 1.03}
    return Outcome(name="case", verdict=verdict, ratio=ratio, interval=(ratio, ratio), **facts)


class World:
    def __init__(self, seconds, needs=(), impossible=lambda mixture: False, otherwise=1):
        self.seconds, self.needs, self.impossible, self.otherwise = seconds, dict(needs), impossible, otherwise
        self.made = set()

    def completed(self, names):
        return frozenset([*names, *(self.needs[name] for name in names if name in self.needs)])

    def compare(self, old, new, names):
        self.made |= {old, new} - {None, frozenset()}
        if self.impossible(old) or (new and self.impossible(new)):
            return {}
        after = self.seconds(set(NAMES)) * self.otherwise if new is None else self.seconds(new)
        return {"case": outcome(after / self.seconds(old))}

    def search(self, suspects=NAMES, others=()):
        self.found = PackageSearch(self.compare, self.completed, self.compare(frozenset(), None, ["case"]))
        return [(one.packages, one.partners) for one in self.found.culprits(suspects, others)]


def test_a_right_first_guess_takes_one_mixture():
    world = World(lambda new: 20 if "p00" in new else 1)
    assert world.search() == [(("p00",), ())]
    assert world.made == {frozenset(["p00"])}
    assert not world.found.unexplained


@given(st.sampled_from(NAMES), st.sampled_from([0.5, 2]))
def test_any_one_of_25_is_found_and_confirmed_alone_in_few_mixtures(culprit, ratio):
    world = World(lambda new: ratio if culprit in new else 1)
    assert world.search() == [((culprit,), ())]
    assert frozenset([culprit]) in world.made
    assert len(world.made) <= 3 + math.ceil(math.log2(len(NAMES)))


@given(st.sets(st.sampled_from(NAMES), min_size=2, max_size=4))
def test_several_that_each_add_a_part_are_all_found(culprits):
    world = World(lambda new: 1 + len(culprits & new))
    assert world.search() == [((name,), ()) for name in sorted(culprits)]


@given(st.sets(st.sampled_from(NAMES), min_size=2, max_size=2))
def test_two_that_are_slow_only_together_are_named_as_partners(pair):
    first, second = sorted(pair)
    assert World(lambda new: 3 if pair <= new else 1).search() == [((second,), (first,)), ((first,), (second,))]


def test_a_package_that_the_suspect_only_brings_along_gets_the_blame():
    world = World(lambda new: 3 if "p20" in new else 1, needs={"p00": "p20"})
    assert world.search() == [(("p20",), ())]


def test_what_has_to_move_with_the_culprit_is_not_blamed():
    world = World(lambda new: 3 if "p00" in new else 1, needs={"p00": "p20"})
    assert world.search() == [(("p00",), ())]


def test_packages_that_no_mixture_can_part_are_named_together():
    world = World(lambda new: 3 if "p05" in new else 1, impossible=lambda new: ("p04" in new) != ("p05" in new))
    assert world.search() == [(("p04", "p05"), ())]


def test_packages_that_the_code_does_not_load_are_left_alone_unless_the_others_show_nothing():
    world = World(lambda new: 3 if "p02" in new else 1)
    world.search(NAMES[:4], NAMES[4:])
    assert set().union(*world.made) <= set(NAMES[:4])
    assert World(lambda new: 3 if "p09" in new else 1).search(NAMES[:4], NAMES[4:]) == [(("p09",), ())]


def test_a_change_that_no_package_makes_stays_unexplained():
    world = World(lambda new: 1, otherwise=2)
    assert world.search() == []
    assert world.found.unexplained["case"].ratio == 2


def test_the_part_that_no_package_makes_stays_unexplained_beside_a_culprit():
    world = World(lambda new: 3 if "p07" in new else 1, otherwise=2)
    assert world.search() == [(("p07",), ())]
    assert world.found.unexplained["case"].ratio == 2


def test_many_parts_that_are_each_too_small_blame_no_single_package():
    (packages, partners), *_ = World(lambda new: 1.01 ** len(new)).search()
    assert len(packages) > 1 and not partners
