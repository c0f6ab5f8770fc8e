"""Finds the classes that implement an operator, among those that can take a grid."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..contract import envvars
from ..contract.facts import Tier
from ..contract.sweep import SweepRequest
from ..measure.discovery import declared_suite
from ..model.case import Case
from ..model.grid import Grid
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.suite import Suite
from ..project.frameworks import FRAMEWORKS
from ..system.errors import OpwatchError
from ..system.text import did_you_mean


class NoSuchOperator(OpwatchError):
    """In this framework. Another may have it."""


def declarations_in(suite: Suite, operator: str, grid: Grid) -> list[str]:
    """For each implementation, the plainest class that takes the grid's parameters and shapes. The usual one is first.

    A class's name chooses that one alone. `suite` was listed for an empty grid.
    """
    declared = [case for case in suite.cases if case.work and case.is_timing]
    cases = [case for case in declared if owner_of(case).rpartition(".")[2] == operator]
    if not cases:
        try:
            Selection(tier=None, operators=(operator,)).pick(declared)
        except OpwatchError as error:
            raise NoSuchOperator("\n".join([*suite.import_errors, str(error)])) from None
        named = of_operator(operator, declared)
        cases = [case for case in declared if case in named]
    dimensions = {len(shape) for shape in grid.shapes}
    names = sorted({str(case.operator) for case in cases})
    if len(names) > 1 and not all(operator in case.benchmark.facts.aliases for case in cases):
        raise OpwatchError(f"'{operator}' could mean {', '.join(names)}. Name one of them.")
    fitting = [case for case in cases if set(grid.settings) <= set(case.benchmark.facts.parameters)]
    if not fitting:
        known = sorted({name for case in cases for name in case.benchmark.facts.parameters})
        if (unknown := next((name for name in grid.settings if name not in known), None)) is None:
            raise OpwatchError(f"No one declaration of {names[0]} takes all of {', '.join(grid.settings)}.")
        takes = f"It has {', '.join(known)}.{did_you_mean(unknown, known)}" if known else "It has none."
        raise OpwatchError(f"{names[0]} has no parameter '{unknown}'. {takes}")

    def rank(case: Case) -> tuple[bool, ...]:
        is_own = not case.benchmark.facts.in_catalogue
        return len(case.shape) not in dimensions, bool(case.implementation), is_own, case.tier == Tier.WIDE

    ranked = sorted(fitting, key=rank)
    by_label: dict[str | None, str] = {}
    for case in ranked:
        if case.operator == ranked[0].operator:
            by_label.setdefault(case.implementation, owner_of(case))
    return list(by_label.values())


def declarations_for_kernels(listing: Callable[[str], Suite], framework: str, operator: str, grid: Grid) -> list[str]:
    """A kernel needs only the inputs and the reference, so any framework's declaration will do."""
    errors = []
    for name in dict.fromkeys([framework, *FRAMEWORKS]):
        try:
            return declarations_in(listing(name), operator, grid)
        except NoSuchOperator as error:
            errors.append(error)
    raise max(errors, key=lambda error: "Did you mean" in str(error))


@cache
def listed_for_grid(folder: Path, framework: str) -> Suite:
    return declared_suite(folder, framework, **{envvars.SWEEP: SweepRequest().as_json()})


def owner_of(case: Case) -> str:
    return case.benchmark.name.rpartition(".")[0]
