"""How outcomes and profiles are written in every report."""

import math
import re
from collections.abc import Iterable

from asv.util import human_value

from ..gpu.wording import gpu_notes
from ..model.explanation import FunctionTime
from ..model.verdict import Basis, Outcome, Verdict
from ..system.text import one_line, significant

OUTCOME_HEADERS = ("verdict", "ratio", "interval", "base", "head")
# These are written with a prefix, as in 1.20ms. Any other unit is a word of the user's.
SCALED_UNITS = ("seconds", "bytes")
# What asv calls the unit of a benchmark that names none.
_NO_UNIT = "unit"
# Python's ABI tag, as in `.cpython-311-x86_64-linux-gnu.so`, or the digest that a wheel adds to a library it bundles.
_LIBRARY_TAG = re.compile(r"(\.(cpython-[\w-]+|abi3)|(-[0-9a-f]{8})+)(?=(\.\w+)*\.so)")
# A C++ name can fill several lines, and push its library out of the report.
_NAME_LENGTH = 100
_OF_MEMORY = ("more memory", "less memory")


def value_text(value: float | None, unit: str) -> str:
    """A count is written in full, and with its unit."""
    if value is None:
        return ""
    if unit in SCALED_UNITS and math.isfinite(value) and (unit == "seconds" or abs(value) >= 1000):
        return "-" * (value < 0) + str(human_value(abs(value), unit)) + "B" * (unit == "bytes")
    is_whole = float(value).is_integer() and abs(value) < 1e18
    number = f"{value:.0f}" if is_whole else f"{value:.6g}"
    return number if unit == _NO_UNIT else one_line(f"{number} {unit}")


def outcome_cells(outcome: Outcome) -> list[str]:
    """One cell for each of OUTCOME_HEADERS. Values of zero or of different signs have no ratio."""
    ratio = "" if outcome.ratio is None else significant(outcome.ratio, 4)
    interval = "" if outcome.interval is None else " to ".join(significant(end, 4) for end in outcome.interval)
    return [str(outcome.verdict), ratio, interval, *_values(outcome)]


def _values(outcome: Outcome) -> list[str]:
    base, head = outcome.base_value, outcome.head_value
    # Files of earlier releases have only the base's value.
    if head is None and base is not None and outcome.ratio:
        head = base * outcome.ratio
    return [value_text(value, outcome.unit) for value in (base, head)]


def has_moved(outcome: Outcome) -> bool:
    """Whether a case is `same` only because its change, which is real, is smaller than the factor."""
    low, high = outcome.interval or (1, 1)
    return outcome.verdict == Verdict.SAME and outcome.basis == Basis.MEASURED and not low <= 1 <= high


def outcome_notes(outcome: Outcome) -> list[str]:
    """Why the case has no verdict, or else what helps to read its verdict."""
    if outcome.reason:
        return [one_line(outcome.reason)]
    notes = ["higher is better"] * outcome.higher_is_better + ["unchanged code"] * (outcome.basis == Basis.UNCHANGED)
    if outcome.ratio and has_moved(outcome):
        notes.append(f"moved {outcome.ratio - 1:+.1%}, by less than the factor of {outcome.factor:g}")
    return [*notes, *gpu_notes(outcome), *profile_lines(outcome.profile)]


def change_in_words(outcome: Outcome) -> tuple[str, str]:
    """The size of a change, such as "2.50x slower", and its interval."""
    if outcome.ratio is None or outcome.interval is None:
        values = _values(outcome)
        return str(outcome.verdict), " to ".join(values) if all(values) else ""
    low, high = outcome.interval
    size = ratio_in_words(outcome.ratio, outcome.unit, outcome.higher_is_better)
    return size, f"ratio {significant(low, 3)} to {significant(high, 3)}"


def ratio_in_words(ratio: float, unit: str, higher_is_better: bool = False) -> str:
    up, down = {"seconds": ("slower", "faster"), "bytes": _OF_MEMORY}.get(unit, ("higher", "lower"))
    if higher_is_better:
        up, down = "higher (better)", "lower (worse)"
    return f"{ratio:.2f}x {up}" if ratio >= 1 else f"{1 / ratio:.2f}x {down}"


def verdict_in_words(outcome: Outcome) -> str:
    """For a page that people read. Elsewhere the verdict is a word that programs look for."""
    words = dict(zip((Verdict.SLOWER, Verdict.FASTER), _OF_MEMORY, strict=True)) if is_memory(outcome) else {}
    return words.get(outcome.verdict, str(outcome.verdict))


def is_memory(outcome: Outcome) -> bool:
    return outcome.unit == "bytes" and not outcome.higher_is_better


def signed_seconds(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{human_value(abs(seconds), 'seconds')}"


def library_label(name: str) -> str:
    return _LIBRARY_TAG.sub("", name)


def source_place(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file


def cut_short(name: str, length: int) -> str:
    """A template's name can run to thousands of characters. The JSON has it whole."""
    return name if len(name) <= length else f"{name[:length]}..."


def function_place(function: FunctionTime) -> str:
    """Machine code can differ where the source does not, so compiled code is never said to be in the diff."""
    source = source_place(function.file, function.line)
    differs = "machine code differs" if function.library else "in the diff" if function.file else ""
    caller = function.other_caller and f"from {function.other_caller}"
    under = function.changed_caller and f"under {function.changed_caller}, which differs"
    parts = [library_label(function.library), source, differs * function.touched, under, caller]
    return ", ".join(filter(None, parts))


def profile_lines(functions: Iterable[FunctionTime]) -> list[str]:
    def line(function: FunctionTime) -> str:
        name = cut_short(function.name, _NAME_LENGTH)
        place = function_place(function)
        return one_line(f"{signed_seconds(function.added_seconds)} in {name}{place and f' ({place})'}")

    return [line(function) for function in functions]
