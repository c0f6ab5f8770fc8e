"""How outcomes and profiles are written in every report."""

from collections.abc import Iterable

from asv.util import human_value

from ..model.explanation import FunctionTime
from ..model.verdict import Outcome
from ..system.text import one_line

OUTCOME_HEADERS = ("verdict", "ratio", "interval", "base", "head")


def outcome_cells(outcome: Outcome) -> list[str]:
    """One cell for each of OUTCOME_HEADERS."""
    ratio, interval, base = outcome.ratio, outcome.interval, outcome.base_value
    if ratio is None or interval is None or base is None:
        return [str(outcome.verdict), "", "", "", ""]
    values = [human_value(value, outcome.unit) for value in (base, base * ratio)]
    return [str(outcome.verdict), f"{ratio:#.4g}", "{:#.4g} to {:#.4g}".format(*interval), *values]


def outcome_notes(outcome: Outcome) -> list[str]:
    """Why the case has no verdict, or else the functions behind its change."""
    return [one_line(outcome.reason)] if outcome.reason else profile_lines(outcome.profile)


def change_in_words(outcome: Outcome) -> tuple[str, str]:
    """The size of a change, such as "2.50x slower", and its interval."""
    if outcome.ratio is None or outcome.interval is None:
        return str(outcome.verdict), ""
    ratio, (low, high) = outcome.ratio, outcome.interval
    worse, better = ("more memory", "less memory") if outcome.unit == "bytes" else ("slower", "faster")
    return f"{ratio:.2f}x {worse}" if ratio >= 1 else f"{1 / ratio:.2f}x {better}", f"ratio {low:#.3g} to {high:#.3g}"


def signed_seconds(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{human_value(abs(seconds), 'seconds')}"


def profile_lines(functions: Iterable[FunctionTime]) -> list[str]:
    def line(function: FunctionTime) -> str:
        place = f" ({function.file}:{function.line}{', in the diff' * function.touched})" if function.file else ""
        return one_line(f"{signed_seconds(function.added_seconds)} in {function.name}{place}")

    return [line(function) for function in functions]
