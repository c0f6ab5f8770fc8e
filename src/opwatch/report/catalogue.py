"""What `opwatch list` prints and writes."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from ..cases import Case
from ..console import counted

Owners = Mapping[Case, list[str]]


def catalogue_table(owners: Owners) -> str:
    rows = [[case.tier, " ".join(frameworks), case.name] for case, frameworks in owners.items()]
    operators = {case.facts.get("operator") for case in owners if case.metric != "import"} - {None}
    total = f"{counted(len(owners), 'case')} of {counted(len(operators), 'operator')}"
    return f"{tabulate(rows, ['tier', 'frameworks', 'case'], disable_numparse=True)}\n\n{total}"


def catalogue_json(owners: Owners) -> dict[str, Any]:
    cases = [
        {**case.facts, **case.identity(), "tier": case.tier, "frameworks": names} for case, names in owners.items()
    ]
    return {"cases": cases}
