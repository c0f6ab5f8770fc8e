"""The stored form of a revision's notes, which gives each case's name once and then calls it by its number.

A name and its digests are several times as long as a ratio, and a history has tens of thousands of ratios.
"""

from collections import defaultdict
from itertools import count
from typing import Any

from .provenance import benchmark_of

Json = dict[str, Any]


def packed(notes: Json) -> Json:
    ratios = (ratio for pairing in notes["pairings"] for ratio in pairing["ratios"])
    # By class, and then by method: the parameters of each case.
    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in sorted({*notes["bases"], *notes["bytes_moved"], *(name for name, *_ in ratios)}):
        owner, dot, method = benchmark_of(name).rpartition(".")
        names[owner + dot][method].append(name.removeprefix(benchmark_of(name)))
    numbers = dict(zip(_in_order(names), count(), strict=False))
    bases = defaultdict(list)
    for name, basis in notes["bases"].items():
        bases[basis["check"], basis["build"]].append(numbers[name])
    return {
        **notes,
        "names": names,
        "bases": [[*basis, sorted(cases)] for basis, cases in sorted(bases.items())],
        "bytes_moved": {"cases": [[numbers[name], size] for name, size in notes["bytes_moved"].items()]},
        "pairings": [{**one, "ratios": _by_digests(one["ratios"], numbers)} for one in notes["pairings"]],
    }


def unpacked(stored: Json) -> Json:
    """Notes of an earlier format have no `names`, and need no unpacking."""
    if "names" not in stored:
        return stored
    names = _in_order(stored["names"])

    def ratios(groups: list[Any]) -> list[list[Any]]:
        rows = ((version, check, row) for check, own in groups for version, *rows in own for row in rows)
        return [[names[case], version, check, *rest] for version, check, (case, *rest) in rows]

    return {
        **stored,
        "bases": {
            names[case]: {"check": check, "build": build} for check, build, own in stored["bases"] for case in own
        },
        "bytes_moved": {names[case]: size for case, size in stored["bytes_moved"]["cases"]},
        "pairings": [{**one, "ratios": ratios(one["ratios"])} for one in stored["pairings"]],
    }


def _in_order(names: dict[str, dict[str, list[str]]]) -> list[str]:
    methods = sorted((owner + method, cases) for owner, own in names.items() for method, cases in own.items())
    return [method + parameters for method, cases in methods for parameters in cases]


def _by_digests(ratios: list[Any], numbers: dict[str, int]) -> list[Any]:
    groups: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for name, version, check, *rest in ratios:
        groups[check][version].append([numbers[name], *rest])
    return [[check, [[version, *rows] for version, rows in own.items()]] for check, own in groups.items()]
