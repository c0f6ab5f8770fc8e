"""Cases, and the labels that name their series."""

import copy
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any

from .._frameworks import ADAPTERS, under_test
from .digests import describe, fingerprint

SMOKE, STANDARD, FULL = TIERS = ("smoke", "standard", "full")
LAYOUTS = ("contiguous", "channels_last", "strided", "transposed")
# Seconds allowed for one step of a case, including its check.
TIMEOUTS = {SMOKE: 30.0, STANDARD: 120.0, FULL: 3600.0}

# A memory address, or an array whose middle is left out.
_INCOMPLETE_TEXT = re.compile(r" at 0x[0-9a-fA-F]+|\.\.\.,?\s")
_LIBRARIES = sorted({library for adapter in ADAPTERS.values() for library in adapter.libraries})


class Case:
    """One shape, dtype and layout to run an operator with.

    `only` lists the frameworks that run it. Any other keyword is a parameter, which the declaration's functions
    receive if they have an argument of that name.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        *,
        tier: str = STANDARD,
        dtype: str = "float32",
        layout: str = "contiguous",
        only: Iterable[str] | None = None,
        **parameters: Any,
    ) -> None:
        if tier not in TIERS or layout not in LAYOUTS:
            raise ValueError(f"tier must be one of {TIERS} and layout one of {LAYOUTS}")
        self.shape = shape
        self.tier = tier
        self.dtype = dtype
        self.layout = layout
        self.parameters = parameters
        self.library_off: str | None = None
        self.only = None if only is None else tuple(only)

    @property
    def label(self) -> str:
        """The case's asv parameter. It includes every setting, so editing one case affects no other's series."""
        words = [self.work, *([] if self.layout == "contiguous" else [self.layout])]
        return " ".join([*words, f"{self.library_off}_off"] if self.library_off else words)

    @cached_property
    def work(self) -> str:
        """The label without layout and library. An operator's cases with equal `work` compute the same result."""
        words = [_format(self.shape), *(f"{name}={_format(value)}" for name, value in sorted(self.parameters.items()))]
        return " ".join(words if self.dtype == "float32" else [*words, self.dtype])

    @property
    def dimensions(self) -> list[int]:
        """The shape as a flat list of the integers that the label starts with."""
        return [int(size) for size in takewhile(lambda size: isinstance(size, Integral), _flatten(self.shape))]

    @property
    def values(self) -> dict[str, Any]:
        """What the declaration's functions can take as arguments, besides the inputs."""
        return {"shape": self.shape, "dtype": self.dtype, **self.parameters}

    def applies_to(self, device: str) -> bool:
        """False if the case turns off a library that does not run on this device anyway."""
        return self.library_off is None or under_test().libraries[self.library_off] == device

    def variants(self, libraries: Iterable[str]) -> Iterator["Case"]:
        """Yield this case if it runs on the framework under test, then a copy with each of `libraries` off.

        Only contiguous float32 cases get the copies.
        """
        framework = under_test()
        runs_here = self.layout in framework.layouts if self.only is None else framework.name in self.only
        if not runs_here:
            return
        yield self
        if (self.dtype, self.layout) != ("float32", "contiguous"):
            return
        for library in libraries:
            if library not in _LIBRARIES:
                raise ValueError(f"`libraries` has '{library}', but may only have {', '.join(_LIBRARIES)}")
            if library in framework.libraries:
                variant = copy.copy(self)
                variant.library_off = library
                yield variant


def _flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, tuple) else [value]


def _format(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(_format, value))
    if isinstance(value, set | frozenset) and not all(isinstance(item, int) for item in value):
        # Their order differs from one process to the next.
        return "{" + ", ".join(sorted(repr(item) if isinstance(item, str) else _format(item) for item in value)) + "}"
    text = str(value)
    if isinstance(value, str) or not _INCOMPLETE_TEXT.search(text):
        return text
    # The digest ends the series when the function or the object is edited.
    name = getattr(value, "__name__", type(value).__name__).strip("<>")
    return name if describe(value) == name else f"{name}-{fingerprint(value)[:6]}"
