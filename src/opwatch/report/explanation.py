"""What `opwatch explain` prints."""

from asv.util import human_value
from tabulate import tabulate

from ..model.explanation import Dispatch, Explanation, FunctionTime
from ..model.verdict import Outcome
from .numbers import change_in_words, signed_seconds

_ROWS_SHOWN = 12


def explanation_text(outcome: Outcome, explanation: Explanation, facts: str) -> str:
    """`facts` says what was compared on what."""
    change, interval = change_in_words(outcome)
    verdict = "" if outcome.verdict.is_change else f", which is {outcome.verdict} at this factor"
    rows = map(_function_row, explanation.leading(_ROWS_SHOWN, faster=outcome.size < 0))
    parts = [
        f"{outcome.name}\n{change} ({interval}){verdict}",
        facts,
        tabulate(rows, ["added", "base", "head", "diff", "function", "file"], disable_numparse=True),
        "Times are for one call, under the profiler. * marks a function whose code differs.",
    ]
    if dispatches := sorted(explanation.dispatches, key=_most_telling_first)[:_ROWS_SHOWN]:
        table = [[signed_seconds(one.added_seconds), one.base_calls, one.head_calls, one.name] for one in dispatches]
        parts.append(tabulate(table, ["added", "base calls", "head calls", "operator or kernel"]))
    return "\n\n".join(parts)


def _function_row(function: FunctionTime) -> list[str]:
    place = f"{function.file}:{function.line}" if function.file else ""
    seconds = [human_value(value, "seconds") for value in (function.base_seconds, function.head_seconds)]
    return [signed_seconds(function.added_seconds), *seconds, "*" * function.touched, function.name, place]


def _most_telling_first(dispatch: Dispatch) -> tuple[bool, float]:
    """A change in the number of calls is exact, so it comes before any change in time."""
    return dispatch.base_calls == dispatch.head_calls, -abs(dispatch.added_seconds)
