"""The version of a series, and of the check that its points passed."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..._frameworks import under_test
from .check_digest import check_digest
from .digests import fingerprint
from .former_digests import former_fingerprint

# Increase it when an edit to the harness changes the inputs or how they are timed. That ends every series.
TIMING_METHOD = 1
# The same for an edit to how variants are drawn or run. That ends only their series.
VARIANT_METHOD = 1
# Increase it when the check changes through code that check_digest.py does not read. Stored results then turn stale.
CHECK_METHOD = 3
# Where the check's code has changed though its meaning has not: the start of today's digest, and the released one.
_RULES_RELEASED_AS = {"d25206986ced6640": "25fc2936e2e6a48ee3e7e4be927d4cb29ac0133f1063b8651942a3ed73d50520"}
# A fixed part of a variant's check version, which stored results have.
_OF_VARIANTS = "29f649c40e5a79063909aaaab5e799953e1923a17b985061bd636a303447006f"

# Series whose digest has changed though what they time has not: the start of today's digest, and the released version.
_RELEASED_AS = {
    # FixedBatchNormalization in chainer
    "501e7384b58ec0a3": "40fa91a926179cf5214e8126dbfd8a932787f680d5e60f0b51a5c2b160a11253",
    "bb6881f6e85d6a9a": "5ae83d3e88f527b6269d5f71b5307ff2fcadc4426c4c8c78f38ac6732291c306",
    # FixedBatchNormalization in torch
    "a310172e875ad469": "ed4a3e3d997b6609aa0a1528bf96b45634b5eafea14e46b3dd24429701e23722",
    "71bf01f873b6143f": "5e7b9866bd27e6d82750108501dd71757273be71211495e751c3badf6235acb5",
    # RoiPooling2D in torch
    "2795f6c6bfe1b8dc": "9ac6570603ba1450fa753f15265624821ec97f0516ab2473af3b16d028573b06",
    "fdd936d39388cc09": "3860a9b7950cfe727652e62c571aab397e34cbac84c0e0b0f51bbfec9513e552",
    # RoiAlign2D in torch
    "7670f671218e0350": "84d45cbceb3773f2094b45345ed4f3f3448e805df5578c2edfcedfdeac087184",
    "ac80c27e1f5065f1": "6808ac27a63f4ba30e5a054ba53c4c4547d7fd80fd912ea85005c60f2ef24bc2",
}


def pass_version(direction: str, sampling: tuple[Any, ...], timed: list[Any]) -> str:
    """A digest of what a pass runs on the framework under test, and of how it is sampled."""
    digest = fingerprint(direction, _method(sampling), timed)
    return _RELEASED_AS.get(digest[:16], digest)


def former_pass_version(direction: str, sampling: tuple[Any, ...], timed: list[Any]) -> str:
    """What release 0.1.0 would give for `pass_version`."""
    return former_fingerprint(direction, _method(sampling), timed)


def variant_pass_version(of_declared_cases: str) -> str:
    return fingerprint(of_declared_cases, VARIANT_METHOD)


def check_version(tolerances: Mapping[str, float], expectations: list[Any]) -> str:
    """A digest of what decides whether an answer is right. When it changes, builds are checked again."""
    return fingerprint(CHECK_METHOD, _rules(), tolerances, expectations)


def variant_check_version(of_declared_cases: str, sums: bool) -> str:
    """A generated case's check also depends on whether its tolerance grows with the length of a sum."""
    return fingerprint(of_declared_cases, _OF_VARIANTS, sums)


def _method(sampling: tuple[Any, ...]) -> tuple[Any, ...]:
    return (TIMING_METHOD, under_test().method, *sampling)


@cache
def _rules() -> str:
    digest = check_digest()
    return _RULES_RELEASED_AS.get(digest[:16], digest)
