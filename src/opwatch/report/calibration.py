"""What `opwatch calibrate` prints."""

from collections.abc import Sequence

from tabulate import tabulate

from ..model.calibration import Calibration, smallest_that_holds


def calibration_text(calibrations: Sequence[Calibration]) -> str:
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
        for one in calibrations
    ]
    headers = ["factor", "false alarms", "injected", "found", "unsure", "seconds", "holds"]
    if best := smallest_that_holds(calibrations):
        advice = (
            f"This machine holds --factor {best.factor:g}. A check of these cases takes about {best.seconds:.0f} s."
        )
    else:
        largest = calibrations[0].factor
        advice = f"This machine does not hold --factor {largest:g}. Stop other work on it, or try a larger one."
    return f"{tabulate(rows, headers, disable_numparse=True)}\n\n{advice}"
