"""What a report says of a user's own work: its results, and the operators behind its change."""

from ...contract.own_work import State
from ...model.comparison_report import ComparisonReport
from ...model.verdict import Verdict
from ...model.work_report import OperatorChange, ResultCheck, WorkFacts
from ...system.text import counted, first_few, one_line
from ..numbers import signed_seconds, value_text

OPERATOR_HEADERS = ("added", "verdict", "calls", "base", "head", "operator", "inputs")
_OPERATORS_SHOWN, _UNCHANGED_SHOWN, _NAMES_SHOWN, _SHAPES_SHOWN = 20, 5, 5, 3
_FEW_CALLS = 32
# One run is rough, so only this much more time in imports is worth a hint.
_SUSPECT_IMPORT_RATIO = 1.5
_STATES = {
    State.USED_UP: "A call uses something up, so the code is loaded afresh before each, with the clock stopped. "
    "time_later_call is without that.",
    State.FILLED: "Later calls do less than the first, as if it filled a cache. "
    "For time_fresh_call, the code is loaded afresh before each, with the clock stopped.",
}


def work_lines(facts: WorkFacts) -> list[str]:
    lines = ["A whole script's results are not checked."] if facts.is_whole_script else _result_lines(facts.results)
    if facts.is_suite:
        lines = ["The sides' results are not compared. The suite's own assertions are the only check."]
    lines += facts.doubts
    if facts.import_seconds:
        base, head = (value_text(seconds, "seconds") for seconds in facts.import_seconds)
        lines.append(f"Its imports are not counted. In one run, they took {base} on the base and {head} on the head.")
        if facts.import_seconds[1] > _SUSPECT_IMPORT_RATIO * facts.import_seconds[0]:
            lines.append("To time them, put them inside a function, and pass --script FILE:FUNCTION.")
    if facts.restored:
        lines.append(f"It changes its own data, which is put back before each call: {_some(facts.restored)}.")
    if facts.cycle > 1:
        lines.append(f"Some calls take longer than others, so each sample is the mean of {facts.cycle} calls in a row.")
    elif facts.calls_watched and facts.calls_watched < _FEW_CALLS:
        lines.append(f"Only {facts.calls_watched} calls in a row were tried. A cost that later ones pay is not timed.")
    return lines + ([_STATES[facts.state]] if facts.state else [])


def _result_lines(check: ResultCheck) -> list[str]:
    lines = [f"Results that vary from run to run are not compared: {_some(check.unrepeatable)}."] * bool(
        check.unrepeatable
    )
    if check.differences:
        lines += ["The results differ. There is no reference, so either side may be right:"]
        return lines + [f"  {one_line(difference)}" for difference in check.differences[:_NAMES_SHOWN]]
    if not check.compared:
        return lines or ["It returns no array, so no result was compared, and there is no reference."]
    how = f"agree to {check.largest_difference:.1g} of their largest value" if check.largest_difference else "are equal"
    return [*lines, f"The results of the two sides {how}. There is no reference, so both could be wrong."]


def _some(names: tuple[str, ...]) -> str:
    return ", ".join(map(one_line, first_few(names, _NAMES_SHOWN)))


def operator_rows(report: ComparisonReport, all_rows: bool) -> list[list[str]]:
    """The operators that changed, and the few others that added most. One cell for each of OPERATOR_HEADERS."""
    operators = list(report.operators or ())
    if not all_rows:
        changed = [one for one in operators if one.verdict.is_change]
        largest = sorted(changed, key=lambda one: -abs(one.added_seconds))[:_OPERATORS_SHOWN]
        operators = [one for rank, one in enumerate(operators) if rank < _UNCHANGED_SHOWN or one in largest]
    return [_cells(one) for one in operators]


def _cells(one: OperatorChange) -> list[str]:
    calls = str(one.calls) if one.base_calls == one.head_calls else f"{one.base_calls} to {one.head_calls}"
    shapes = ["x".join(map(str, shape)) or "scalar" for shape in one.shapes[:_SHAPES_SHOWN]]
    inputs = ", ".join(shapes + ["..."] * (len(one.shapes) > _SHAPES_SHOWN))
    return [
        signed_seconds(one.added_seconds),
        str(one.verdict),
        calls,
        *(value_text(seconds, "seconds") for seconds in (one.base_seconds, one.head_seconds)),
        one_line(f"{one.name}, {one.pass_}"),
        " ".join([inputs, *dict.fromkeys(one.dtypes)]),
    ]


def operator_summary(report: ComparisonReport) -> list[str]:
    operators, shares = report.operators or (), report.operator_shares
    if shares is None:
        return []
    counts = [
        f"{count} {verdict}" for verdict in Verdict if (count := sum(one.verdict == verdict for one in operators))
    ]
    lines = [
        f"{counted(len(operators), 'distinct call')} replayed{': ' * bool(counts)}{', '.join(counts)}.",
        "Replayed, they take {:.0%} of the function's time on the base, and {:.0%} on the head.".format(
            *shares.replayed_share
        ),
    ]
    if shares.explained_share is not None:
        share = f"{shares.explained_share:.0%}" if shares.explained_share > 0 else "none"
        lines.append(f"They explain {share} of its change of {signed_seconds(shares.added_seconds)}.")
    names = {
        "base": {one.name for one in operators if one.base_calls},
        "head": {one.name for one in operators if one.head_calls},
    }
    for side, other in (("base", "head"), ("head", "base")):
        if own := sorted(names[side] - names[other]):
            lines.append(f"Only the {side} dispatches {one_line(', '.join(own))}.")
    left_out = list(shares.left_out.items())
    lines += [one_line(f"Not replayed: {name}, because {reason}") for name, reason in left_out[:_NAMES_SHOWN]]
    if len(left_out) > _NAMES_SHOWN:
        lines.append(f"The JSON report lists {len(left_out) - _NAMES_SHOWN} more that were not replayed.")
    return lines
