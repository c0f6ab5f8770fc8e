"""Writes an explanation's stacks for other viewers: speedscope, and whatever reads `pstats` files."""

import json
import marshal
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..model.explanation import Explanation, Frame
from ..model.flame_graph import WHOLE_CALL
from ..model.verdict import Side
from ..system.files import write_atomically
from .numbers import library_label

_Stacks = Sequence[tuple[tuple[Frame, ...], float]]
# A file, a line and a name.
_Key = tuple[str, int, str]


def save_profiles(explanation: Explanation, folder: Path) -> None:
    """Both sides share one speedscope file, so that its viewer can switch between them."""
    sides = {
        Side.BASE: [(frames, base) for frames, base, _ in explanation.stacks if base > 0],
        Side.HEAD: [(frames, head) for frames, _, head in explanation.stacks if head > 0],
    }
    write_atomically(folder / "both.speedscope.json", json.dumps(_speedscope(sides)))
    # pstats prints no less than a millisecond, so its files hold enough calls of the case to last a second.
    longer = max(map(_total, sides.values()))
    calls = 10 ** math.ceil(-math.log10(longer)) if 0 < longer < 1 else 1
    for side, stacks in sides.items():
        write_atomically(folder / f"{side.label}.prof", marshal.dumps(_pstats(stacks, calls)))


def _total(stacks: _Stacks) -> float:
    return sum(seconds for _, seconds in stacks)


def _speedscope(sides: Mapping[Side, _Stacks]) -> dict[str, Any]:
    numbers: dict[Frame, int] = {}
    profiles = [
        {
            "type": "sampled",
            "name": side.label,
            "unit": "seconds",
            "startValue": 0,
            "endValue": _total(stacks),
            "samples": [[numbers.setdefault(frame, len(numbers)) for frame in frames] for frames, _ in stacks],
            "weights": [seconds for _, seconds in stacks],
        }
        for side, stacks in sides.items()
    ]
    frames = [
        {key: value for key, value in {"name": one.name, "file": _file(one), "line": one.line}.items() if value}
        for one in numbers
    ]
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "opwatch",
        "name": "one call",
        "activeProfileIndex": Side.HEAD,
        "shared": {"frames": frames},
        "profiles": profiles,
    }


def _file(frame: Frame) -> str:
    return frame.file or library_label(frame.library)


def _pstats(stacks: _Stacks, calls: int) -> dict[_Key, Any]:
    """Samples can't count calls, so each function gets the case's count, and `percall` is for one call of the case."""
    # Both are by caller and callee. A caller of None stands for all of them.
    own: dict[tuple[_Key | None, _Key], float] = defaultdict(float)
    cumulative: dict[tuple[_Key | None, _Key], float] = defaultdict(float)
    # SnakeViz draws only what lies under one root, and pstats refuses a file without any function.
    for frames, seconds in stacks or [((), 0.0)]:
        keys = [(_file(one) or "~", one.line, one.name) for one in (WHOLE_CALL, *frames)]
        edges = list(pairwise(keys))
        for entry in [(None, keys[-1]), *edges[-1:]]:
            own[entry] += calls * seconds
        # A function that recurses is on the stack many times, but the time passes once.
        for entry in dict.fromkeys([*((None, key) for key in keys), *edges]):
            cumulative[entry] += calls * seconds
    rows: dict[_Key, dict[_Key | None, tuple[int, int, float, float]]] = defaultdict(dict)
    for (caller, key), seconds in cumulative.items():
        rows[key][caller] = calls, calls, own[caller, key], seconds
    return {key: (*by_caller.pop(None), by_caller) for key, by_caller in rows.items()}
