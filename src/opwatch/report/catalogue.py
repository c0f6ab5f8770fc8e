"""What `opwatch list` prints and writes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tabulate import tabulate

from ..model.case import Case
from ..system.text import counted

# The names of the frameworks that have each case.
Catalogue = Mapping[Case, Sequence[str]]


def catalogue_text(catalogue: Catalogue) -> str:
    rows = [[str(case.tier), " ".join(frameworks), case.name] for case, frameworks in catalogue.items()]
    operators = {case.operator for case in catalogue if case.work}
    total = f"{counted(len(catalogue), 'case')} of {counted(len(operators), 'operator')}"
    return f"{tabulate(rows, ['tier', 'frameworks', 'case'], disable_numparse=True)}\n\n{total}"


def catalogue_json(catalogue: Catalogue) -> dict[str, Any]:
    def row(case: Case) -> dict[str, Any]:
        return {
            **case.identity().model_dump(),
            **asdict(case.variant),
            "implementation": case.implementation,
            "tier": case.tier,
            "work": case.work,
            "timeout": case.timeout,
            "least_factor": case.metric.least_factor,
            "rounds": case.metric.rounds,
            "frameworks": catalogue[case],
        }

    return {"cases": [row(case) for case in catalogue]}
