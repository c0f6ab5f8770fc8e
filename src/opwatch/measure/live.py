"""Shows a comparison while it runs: the ratios as they narrow, and each verdict as soon as it is known."""

import math
import time
from typing import Any

from tqdm import tqdm

from ..model.comparison import Finding
from ..model.verdict import Verdict
from ..system.console import is_terminal, say
from ..system.text import counted, one_line, significant
from .case_progress import CaseProgress

# With more cases than this, only the first few slowdowns are announced.
_FEW_CASES, _SLOWDOWNS_ANNOUNCED = 3, 5
# A log can't be redrawn, so it gets a line at most this often, and less often as the run goes on.
_SECONDS_BETWEEN_LINES, _SHARE_OF_RUN_BETWEEN_LINES = 1.0, 0.2


class LiveView:
    """The bar always has the undecided case that looks worst. Lines are written only if it `announces`."""

    def __init__(self, bar: "tqdm[Any]", cases: int, announces: bool) -> None:
        self._bar = bar
        self._announces, self._has_few_cases = announces, cases <= _FEW_CASES
        self._slowdowns_left = _SLOWDOWNS_ANNOUNCED
        self._shown: CaseProgress | None = None
        self._started, self._next_line = time.monotonic(), -math.inf
        if self._has_few_cases:
            # A count of so few says little, and would push the ratio off the line.
            bar.bar_format = "{elapsed}{postfix}"

    def update(self, case: CaseProgress) -> None:
        if not case.is_finished:
            self._show_undecided(case)
        elif case is self._shown:
            self._shown = None
            self._bar.set_postfix_str("", refresh=False)
        self._bar.update(case.is_finished)
        if case.is_finished and self._announces:
            self._announce(case.finding)

    def _show_undecided(self, case: CaseProgress) -> None:
        if self._shown and case.test.lean < self._shown.test.lean:
            return
        self._shown, text, now = case, _ratio_text(case.so_far()), time.monotonic()
        self._bar.set_postfix_str(text, refresh=False)
        if self._announces and self._has_few_cases and not is_terminal() and now > self._next_line:
            say(f"so far: {text}")
            self._next_line = now + max(_SECONDS_BETWEEN_LINES, _SHARE_OF_RUN_BETWEEN_LINES * (now - self._started))

    def _announce(self, finding: Finding) -> None:
        is_early_slowdown = finding.verdict == Verdict.SLOWER and self._slowdowns_left > 0
        self._slowdowns_left -= is_early_slowdown
        if finding.rounds and not finding.failure and (self._has_few_cases or is_early_slowdown):
            say(f"{finding.verdict}: {_ratio_text(finding)}")


def _ratio_text(finding: Finding) -> str:
    found, name = finding.estimate, one_line(finding.case.name)
    if found is None:
        return name
    # One round says too little about the noise.
    interval = f" ({significant(found.low, 4)} to {significant(found.high, 4)})" * (finding.rounds > 1)
    return f"ratio {significant(found.ratio, 4)}{interval} after {counted(finding.rounds, 'round')}, {name}"
