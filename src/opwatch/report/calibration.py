"""What `opwatch calibrate` prints."""

from collections.abc import Sequence

from tabulate import tabulate

from ..calibrate import Calibration


def calibration_table(results: Sequence[Calibration]) -> str:
    rows = [
        [
            f"{one.factor:g}",
            one.false_alarms,
            f"{one.slowdown - 1:.1%}",
            f"{one.found} of {one.injected}",
            f"{one.unsure} of {one.cases}",
            f"{one.seconds:.0f}",
            "yes" if one.holds else "no",
        ]
        for one in results
    ]
    headers = ["factor", "false alarms", "injected", "found", "unsure", "seconds", "holds"]
    best = tightest(results)
    advice = (
        f"This machine holds --factor {best.factor:g}. A check of these cases takes about {best.seconds:.0f} s."
        if best
        else f"This machine does not hold --factor {results[0].factor:g}. Stop other work on it, or try a larger one."
    )
    return f"{tabulate(rows, headers, disable_numparse=True)}\n\n{advice}"


def tightest(results: Sequence[Calibration]) -> Calibration | None:
    return min((one for one in results if one.holds), key=lambda one: one.factor, default=None)
