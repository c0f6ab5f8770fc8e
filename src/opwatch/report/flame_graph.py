"""Places, colours and words a flame graph's boxes. `flame.js` draws them, in a comparison's page and on the site."""

from typing import Any

from ..model.flame_graph import FlameBox, FlameGraph
from ..system.text import one_line
from .numbers import library_label, signed_seconds, source_place, value_text

# The most colour that a function gets for what its callees did. Full colour is for the largest change of its own.
_HEAT_OF_CALLER = 0.25
# From this heat on, the change is also written in the box.
_HEAT_LABELLED = 0.3


def drawn_boxes(graph: FlameGraph) -> list[dict[str, Any]]:
    """`left` and `width` are shares of the graph's width. `heat` runs from -1 for time saved to 1 for time added."""
    whole = graph[0]
    largest = max(abs(box.own_added_seconds) for box in graph) or whole.width
    sign = -1 if whole.head_seconds < whole.base_seconds else 1
    leading = max(graph, key=lambda box: sign * box.own_added_seconds)
    boxes, free_from = [], {0: 0.0}
    for box in graph:
        left, width = free_from.get(box.depth, 0.0), box.width / whole.width
        free_from |= {box.depth: left + width, box.depth + 1: left}
        as_caller = _HEAT_OF_CALLER * (box.head_seconds - box.base_seconds) / box.width
        heat = max(box.own_added_seconds / largest, as_caller, key=abs)
        change = f"{signed_seconds(box.own_added_seconds)} " * (abs(heat) >= _HEAT_LABELLED)
        boxes.append(
            {
                "row": box.depth,
                "left": round(left, 5),
                "width": round(width, 5),
                "heat": round(heat, 2),
                "change": change,
                "name": one_line(box.name),
                "indirect": box.is_indirect,
                "place": _place(box),
                "times": _times(box),
                "leads": box is leading,
            }
        )
    return boxes


def _place(box: FlameBox) -> str:
    source = source_place(box.file, box.line)
    return one_line(", ".join(filter(None, [library_label(box.library), source])))


def _times(box: FlameBox) -> str:
    base, head = (value_text(one, "seconds") if one else "none" for one in (box.base_seconds, box.head_seconds))
    added = box.head_seconds - box.base_seconds
    change, own = (signed_seconds(one) if one else "no change" for one in (added, box.own_added_seconds))
    return f"base {base}, head {head}: {change}" + f" ({own} in itself)" * (own != change)
