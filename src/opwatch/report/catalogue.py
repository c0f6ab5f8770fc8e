"""What `opwatch list` prints and writes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from ..model.case import Case
from ..project.frameworks import FRAMEWORKS
from ..system.text import counted

# The names of the frameworks that have each case.
Catalogue = Mapping[Case, Sequence[str]]


def operators_text(catalogue: Catalogue, families: Mapping[str, str]) -> str:
    """A line for each operator, by family, and for each plain asv benchmark."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in catalogue:
        groups[case.operator or case.benchmark.name].append(case)
    rows = []
    for name, cases in sorted(groups.items(), key=lambda group: families.get(group[0], group[0])):
        frameworks = {framework for case in cases for framework in catalogue[case]}
        aliases = dict.fromkeys(alias for case in cases for alias in case.benchmark.facts.aliases if alias != name)
        inputs = dict.fromkeys(one for case in cases for one in case.benchmark.facts.inputs)
        counts = [str(len(cases)), _in_usual_order(frameworks)]
        rows.append([name, families.get(name, ""), *counts, " ".join(aliases), " ".join(inputs)])
    subject = "operator" if any(case.operator for case in catalogue) else "benchmark"
    table = _table(rows, [subject, "family", "cases", "frameworks", "also called", "inputs"])
    has_variants = any(case.benchmark.facts.is_generated for case in catalogue)
    hint = " --tier wide adds generated variants." if subject == "operator" and not has_variants else ""
    return f"{table}\n\n{_total(catalogue)}. --cases shows each case.{hint}"


def cases_text(catalogue: Catalogue) -> str:
    rows = [
        [str(case.tier), " ".join(frameworks), case.name, " ".join(case.benchmark.facts.inputs)]
        for case, frameworks in catalogue.items()
    ]
    return f"{_table(rows, ['tier', 'frameworks', 'case', 'inputs'])}\n\n{_total(catalogue)}"


def _in_usual_order(frameworks: set[str]) -> str:
    return " ".join(name for name in FRAMEWORKS if name in frameworks)


def _table(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> str:
    """Leaves out the columns that are empty, as most are for another asv project."""
    columns = {header: cells for header, *cells in zip(headers, *rows, strict=True) if any(cells)}
    return tabulate(columns, "keys", disable_numparse=True)


def _total(catalogue: Catalogue) -> str:
    counts = {
        "operator": len({case.operator for case in catalogue if case.work}),
        "benchmark": len({case.benchmark.name for case in catalogue if not case.work}),
    }
    parts = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    return f"{counted(len(catalogue), 'case')} of {parts}"


def catalogue_json(catalogue: Catalogue, families: Mapping[str, str]) -> dict[str, Any]:
    def row(case: Case) -> dict[str, Any]:
        return {
            **case.identity().model_dump(),
            "library_off": case.facts.library_off,
            "family": families[case.operator] if case.operator else None,
            "implementation": case.implementation,
            "aliases": case.benchmark.facts.aliases,
            "inputs": case.benchmark.facts.inputs,
            "tier": case.tier,
            "work": case.work,
            "timeout": case.timeout,
            "least_factor": case.metric.least_factor,
            "rounds": case.metric.rounds,
            "frameworks": catalogue[case],
        }

    return {"cases": [row(case) for case in catalogue]}
