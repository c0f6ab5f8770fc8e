"""Keeps a user's code, which is run many times, from changing their files. The kernel enforces it.

The host probes for the best method that works on this machine. This package imports nothing from outside it.
"""

from __future__ import annotations

from .base import Files, Places
from .overlay import Overlay
from .read_only import ReadOnly

__all__ = ["METHODS", "Files", "Places"]

# By the values of the contract's `Protection`.
METHODS: dict[str, type[Files]] = {"overlay": Overlay, "landlock": ReadOnly, "none": Files}
