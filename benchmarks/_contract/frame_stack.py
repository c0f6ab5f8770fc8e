"""Keeps the depth of the call stack out of a timing.

Since 3.11, CPython holds its frames in chunks of 16 KB, and frees a chunk when its first frame returns. A busy call
that happens to begin a chunk then maps and unmaps memory each time. So one frame more, of ours or of the code's, can
make the same work several times slower or faster.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

# A chunk's size is a power of two. A frame just over 512 KB gets one of 1 MB, and later frames fill the other half.
_SLOTS_OF_LARGE_FRAME = 2**16


def _call(function: Callable[..., None], *arguments: Any) -> None:
    function(*arguments)


call_in_one_chunk = FunctionType(_call.__code__.replace(co_stacksize=_SLOTS_OF_LARGE_FRAME), globals())
