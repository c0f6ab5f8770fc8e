"""Sums up the changes of each operator, and says which of its variants moved."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ...model.comparison_report import ComparisonReport, ReportedOutcome
from ...model.verdict import Verdict
from ...system.text import one_line
from ..numbers import change_in_words

_TRAITS_NAMED = 4
# Most cases have these, so naming one says little.
_USUAL = ("float32", "contiguous", "train", "forward", "cpu")


def operator_lines(report: ComparisonReport) -> list[str]:
    """One line for each operator and kind of change, the worst first."""
    measured: dict[tuple[str, str], list[ReportedOutcome]] = defaultdict(list)
    moved: dict[tuple[str, str, Verdict], list[ReportedOutcome]] = defaultdict(list)
    for case in report.cases:
        if case.operator and case.verdict not in (Verdict.SKIPPED, Verdict.UNSURE):
            measured[case.operator, case.metric].append(case)
            if case.verdict.is_change:
                moved[case.operator, case.metric, case.verdict].append(case)
    return [_line(cases, measured[operator, metric]) for (operator, metric, _), cases in moved.items()]


def worst_of_each_operator(cases: Sequence[ReportedOutcome]) -> list[ReportedOutcome]:
    """The cases must be sorted with the worst first."""
    return list({(case.operator or case.name, case.metric, case.verdict): case for case in reversed(cases)}.values())


def _line(moved: Sequence[ReportedOutcome], measured: Sequence[ReportedOutcome]) -> str:
    worst = moved[0]
    metric = "" if worst.metric in ("time", "memory") else f" ({worst.metric})"
    size = f"{'up to ' * (len(moved) > 1 and worst.ratio is not None)}{change_in_words(worst)[0]}"
    still = [case for case in measured if case.verdict != worst.verdict]
    which = _which_moved([_traits(case) for case in moved], [_traits(case) for case in still])
    return one_line(f"{worst.operator}{metric}: {size} in {len(moved)} of {len(measured)}{which}")


def _traits(case: ReportedOutcome) -> list[str]:
    """The words that could set a case apart from others of its operator."""
    label = re.search(r"\((['\"])(.*)\1, '\w+'\)$", case.name)
    words = label[2].split() if label else []
    layouts = [word for word in words if word.endswith(f":{case.layout}")]
    others = [case.dtype, case.layout, case.mode, case.pass_, case.device]
    ordered = [*(str(one) for one in others if one), *layouts, *reversed(words)]
    return list(dict.fromkeys(ordered))


def _which_moved(moved: Sequence[list[str]], still: Sequence[list[str]]) -> str:
    if not still:
        return ""
    # The fewest traits that all moved cases share and that rule out as many of the others as can be.
    shared = [trait for trait in moved[0] if all(trait in traits for traits in moved)]
    chosen, left = [], still
    while left and shared:
        trait = min(shared, key=lambda one: (sum(one in traits for traits in left), one in _USUAL))
        if all(trait in traits for traits in left):
            break
        chosen.append(trait)
        left = [traits for traits in left if trait in traits]
    if not left:
        return f": only {', '.join(chosen)}"
    telling = _telling_traits(moved, still)
    if not telling:
        return ""
    is_whole = all(set(traits) & set(telling) for traits in moved)
    return f": {'only' if is_whole else 'including'} {' or '.join(telling)}"


def _telling_traits(moved: Sequence[list[str]], still: Sequence[list[str]]) -> list[str]:
    """Traits whose every case moved, the most common first."""
    innocent = {trait for traits in still for trait in traits}
    telling: list[str] = []
    while len(telling) < _TRAITS_NAMED:
        candidates = [trait for traits in moved for trait in traits if trait not in innocent]
        if not candidates:
            break
        telling.append(max(candidates, key=candidates.count))
        moved = [traits for traits in moved if telling[-1] not in traits]
    return telling
