"""Both sides' stacks as one tree, cut down to what is worth storing and drawing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from .base import Record
from .explanation import Frame, StackTime

WHOLE_CALL = Frame("(whole call)")
_MAX_BOXES, _MAX_ROWS = 60, 16
# A box narrower than this share of the graph could be neither read nor hit.
_LEAST_SHARE = 1 / 150
# A function that leaves this share of its time to one callee only passes the call on.
_PASSED_ON = 0.98
# A change of time counts this many times as much as time that both sides spend.
_WEIGHT_OF_CHANGE = 4
# A caller is worth this share of its callee, so the nearest callers are the last to go.
_WORTH_OF_CALLER = 1 / 3


class FlameBox(Record):
    """A function at one place in the tree. Its seconds are for one call of the case, and include its callees."""

    # Its caller is the nearest box before it with a lower depth.
    depth: int = Field(ge=0)
    name: str
    file: str = Field(default="", exclude_if=lambda file: not file)
    line: int = Field(default=0, exclude_if=lambda line: not line)
    library: str = Field(default="", exclude_if=lambda library: not library)
    base_seconds: float
    head_seconds: float
    # The part of the change that is in no callee.
    own_added_seconds: float
    # Each stack counts with the longer of its two times, so that what only one side runs has room.
    width: float = Field(gt=0)
    # Whether functions between it and its caller were left out.
    is_indirect: bool = Field(default=False, exclude_if=lambda is_so: not is_so)


FlameGraph = tuple[FlameBox, ...]


@dataclass(eq=False)
class _Node:
    frame: Frame
    parent: "_Node | None" = None
    children: dict[Frame, "_Node"] = field(default_factory=dict)
    base: float = 0
    head: float = 0
    own_added: float = 0
    width: float = 0
    is_indirect: bool = False
    is_kept: bool = False
    # The most kept nodes on any path down from here, without this one.
    rows_below: int = 0

    def add(self, frames: Iterable[Frame], base: float, head: float) -> "_Node":
        """Returns the node of the last frame."""
        path = [self]
        for frame in frames:
            if frame not in path[-1].children:
                path[-1].children[frame] = _Node(frame, path[-1])
            path.append(path[-1].children[frame])
        for node in path:
            node.base += base
            node.head += head
            node.width += max(base, head)
        path[-1].own_added += head - base
        return path[-1]

    def callers(self) -> Iterator["_Node"]:
        """The nearest first."""
        node = self
        while node.parent:
            node = node.parent
            yield node

    @property
    def is_python(self) -> bool:
        return bool(self.frame.file) and not self.frame.library

    @property
    def python_heir(self) -> "_Node | None":
        """The Python function that this one only passes the call on to."""
        heirs = (one for one in self.children.values() if one.is_python and one.width >= _PASSED_ON * self.width)
        return next(heirs, None)


def flame_graph(stacks: Sequence[StackTime]) -> FlameGraph:
    """The whole call comes first, and each box is followed by its callees, the most time added first."""
    root = _tree(stacks)
    if not root.width:
        return ()
    worths = _worths(root)
    for node in _harness(root):
        worths.pop(node, None)
    kept: list[_Node] = []
    for node in sorted(worths, key=lambda one: -worths[one]):
        if len(kept) < _MAX_BOXES and _keep_if_it_fits(node):
            kept.append(node)
    return tuple(_boxes(root, 0, kept))


def _tree(stacks: Sequence[StackTime]) -> _Node:
    """Narrow branches are merged by their last function, which may cost little in each and much in all."""
    full, merged = _Node(WHOLE_CALL), _Node(WHOLE_CALL)
    ends = [full.add(*stack) for stack in stacks]
    for end, (frames, base, head) in zip(ends, stacks, strict=True):
        narrow = sum(caller.width < _LEAST_SHARE * full.width for caller in end.callers())
        merged.add([*frames[: -1 - narrow], *frames[-1:]], base, head).is_indirect |= narrow > 0
    return merged


def _worths(root: _Node) -> dict[_Node, float]:
    """For each node that is wide enough: how much a reader would lose without it."""
    nodes = [root]
    for node in nodes:
        nodes += (one for one in node.children.values() if one.width >= _LEAST_SHARE * root.width)
    worths: dict[_Node, float] = {}
    for node in reversed(nodes):
        callees = [one for one in node.children.values() if one in worths]
        not_passed_on = node.width - max((one.width for one in callees), default=0)
        # The last Python function is where a user can act, however deep the compiled code below it goes.
        into_compiled = sum(one.width for one in callees if node.is_python and not one.is_python)
        as_caller = _WORTH_OF_CALLER * max((worths[one] for one in callees), default=0)
        worths[node] = max(not_passed_on + _WEIGHT_OF_CHANGE * abs(node.own_added), into_compiled, as_caller)
    return worths | {root: float("inf")}


def _harness(root: _Node) -> Iterator[_Node]:
    """The outermost functions that only pass the call on, but for the last one."""
    for node in root.children.values():
        while (heir := node.python_heir) and heir.python_heir:
            yield node
            node = heir


def _keep_if_it_fits(node: _Node) -> bool:
    rows = node.rows_below + 1
    if rows + sum(caller.is_kept for caller in node.callers()) > _MAX_ROWS:
        return False
    node.is_kept = True
    for caller in node.callers():
        caller.rows_below = max(caller.rows_below, rows)
        rows += caller.is_kept
    return True


def _boxes(node: _Node, depth: int, kept: Sequence[_Node]) -> Iterator[FlameBox]:
    def rounded(seconds: float) -> float:
        return float(f"{seconds:.5g}")

    yield FlameBox(
        depth=depth,
        **node.frame._asdict(),
        base_seconds=rounded(node.base),
        head_seconds=rounded(node.head),
        own_added_seconds=rounded(node.own_added),
        width=rounded(node.width),
        is_indirect=node.is_indirect or not (node.parent or node).is_kept,
    )
    callees = (one for one in kept if next((caller for caller in one.callers() if caller.is_kept), None) is node)
    for callee in sorted(callees, key=lambda one: one.base - one.head):
        yield from _boxes(callee, depth + 1, kept)
