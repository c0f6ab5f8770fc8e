"""Cases, and the labels that name their series."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from .._frameworks import ADAPTERS, under_test

SMOKE, STANDARD, FULL = TIERS = ("smoke", "standard", "full")
LAYOUTS = ("contiguous", "channels_last", "strided", "transposed")
_LIBRARIES = sorted({library for adapter in ADAPTERS.values() for library in adapter.libraries})


class Case:
    """One size of an operator. Any further keyword is a parameter that its functions can name."""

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
        """Spells out all that defines the work, so an edited case starts a series and leaves the others."""
        words = [self.work, *([] if self.layout == "contiguous" else [self.layout])]
        return " ".join([*words, f"{self.library_off}_off"] if self.library_off else words)

    @property
    def work(self) -> str:
        """Cases of one operator that agree in this compute the same function of the same values."""
        words = [_spell(self.shape), *(f"{name}={_spell(value)}" for name, value in sorted(self.parameters.items()))]
        return " ".join(words if self.dtype == "float32" else [*words, self.dtype])

    @property
    def values(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self.dtype, **self.parameters}

    def applies_to(self, device: str) -> bool:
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


def _spell(value: Any) -> str:
    return "x".join(map(_spell, value)) if isinstance(value, tuple) else str(value)
