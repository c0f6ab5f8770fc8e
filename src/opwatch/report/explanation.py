"""What `opwatch explain` prints."""

from collections.abc import Sequence

from asv.util import human_value
from tabulate import tabulate

from ..gpu.wording import gpu_notes
from ..model.explanation import Dispatch, Explanation, FunctionTime, Kernel
from ..model.verdict import Outcome
from ..system.text import first_few
from .numbers import change_in_words, cut_short, library_label, signed_seconds, source_place

_ROWS_SHOWN, _OPPOSITE_ROWS = 12, 3
_KERNELS_NAMED = 3
_NAME_LENGTH = 160


def explanation_text(outcome: Outcome, explanation: Explanation, facts: str, changed: Sequence[str] = ()) -> str:
    """`facts` says what was compared on what, and `changed` has the changed functions that the case was seen to run."""
    change, interval = change_in_words(outcome)
    verdict = "" if outcome.verdict.is_change else f", which is {outcome.verdict} at this factor"
    shown = _functions_to_show(explanation, faster=outcome.size < 0)
    rows = map(_function_row, shown)
    parts = ["\n".join([outcome.name, f"{change} ({interval}){verdict}", *gpu_notes(outcome)]), facts]
    if explanation.functions:
        headers = ["added", "base", "head", "diff", "function", "where", "called from"]
        parts += [tabulate(rows, headers, disable_numparse=True), _legend(explanation, shown), *explanation.gaps]
    if changed:
        parts.append("\n  ".join(["The case runs this changed code:", *first_few(changed, _ROWS_SHOWN)]))
    parts += _kernel_parts(explanation, faster=outcome.size < 0)
    if dispatches := sorted(explanation.dispatches, key=_most_telling_first)[:_ROWS_SHOWN]:
        table = [[signed_seconds(one.added_seconds), one.base_calls, one.head_calls, one.name] for one in dispatches]
        parts.append(tabulate(table, ["added", "base calls", "head calls", "operator or kernel"]))
    return "\n\n".join(parts)


def _functions_to_show(explanation: Explanation, faster: bool) -> list[FunctionTime]:
    """Those that lead the change, and then those that went the other way by much, as one does that was replaced."""
    leading = explanation.leading(_ROWS_SHOWN, faster)
    least = max((abs(one.added_seconds) for one in leading), default=0) / 10
    # What is far smaller than the first is mostly noise.
    leading = tuple(one for one in leading if abs(one.added_seconds) > least / 20)
    opposite = [one for one in explanation.leading(_OPPOSITE_ROWS, not faster) if abs(one.added_seconds) > least]
    return [*leading, *reversed(opposite)]


def _legend(explanation: Explanation, shown: Sequence[FunctionTime]) -> str:
    whole = sum(one.added_seconds for one in explanation.functions)
    rest = whole - sum(one.added_seconds for one in shown)
    others = f", with {signed_seconds(rest)} in other functions" * (len(shown) < len(explanation.functions))
    return (
        f"These are shares of the measured change, {signed_seconds(whole)} a call{others}.\n"
        "* marks a function whose code differs."
    )


def _kernel_parts(explanation: Explanation, faster: bool) -> list[str]:
    if explanation.why_no_kernels:
        return [f"The kernels are not listed. {explanation.why_no_kernels}"]
    if not (kernels := (explanation.kernels[::-1] if faster else explanation.kernels)[:_ROWS_SHOWN]):
        return []
    headers = ["added", "base", "head", "base calls", "head calls", "kernel"]
    parts = [
        tabulate(map(_kernel_row, kernels), headers, disable_numparse=True),
        "Times are the device's, for one call.",
    ]
    if choice := explanation.different_kernels:
        title = "A different kernel was chosen." if choice.base and choice.head else "The sides run other kernels."
        names = [f"only in the {side}: {_short(name)}" for side, own in choice for name in own[:_KERNELS_NAMED]]
        parts.append("\n  ".join([title, *names]))
    return parts


def _kernel_row(kernel: Kernel) -> list[str]:
    seconds = [human_value(value, "seconds") if value else "" for value in (kernel.base_seconds, kernel.head_seconds)]
    calls = [f"{count:g}" for count in (kernel.base_calls, kernel.head_calls)]
    return [signed_seconds(kernel.added_seconds), *seconds, *calls, _short(kernel.name)]


def _short(name: str) -> str:
    return cut_short(name, _NAME_LENGTH)


def _function_row(function: FunctionTime) -> list[str]:
    callers = [function.changed_caller and f"{function.changed_caller}*", function.other_caller]
    place = " ".join(filter(None, [library_label(function.library), source_place(function.file, function.line)]))
    seconds = [human_value(value, "seconds") for value in (function.base_seconds, function.head_seconds)]
    return [
        signed_seconds(function.added_seconds),
        *seconds,
        "*" * function.touched,
        _short(function.name),
        place,
        ", ".join(map(_short, filter(None, callers))),
    ]


def _most_telling_first(dispatch: Dispatch) -> tuple[bool, float]:
    """A change in the number of calls is exact, so it comes before any change in time."""
    return dispatch.base_calls == dispatch.head_calls, -abs(dispatch.added_seconds)
