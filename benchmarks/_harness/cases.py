"""Cases, and the labels that name their series."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

SMOKE, STANDARD, FULL = TIERS = ("smoke", "standard", "full")
LAYOUTS = ("contiguous", "channels_last", "strided", "transposed")

# The device that each accelerated library serves, and the frameworks that can turn it off.
LIBRARIES = {"cudnn": ("cuda", ("torch", "chainer")), "onednn": ("cpu", ("torch",))}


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
        if only is None and layout == "channels_last":
            only = ["torch"]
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
        return self.library_off is None or LIBRARIES[self.library_off][0] == device

    def variants(self, framework: str, libraries: Iterable[str]) -> Iterator["Case"]:
        """This case and, if it is a plain one, its twin with each accelerated library off."""
        if self.only is not None and framework not in self.only:
            return
        yield self
        if (self.dtype, self.layout) != ("float32", "contiguous"):
            return
        for library in libraries:
            if framework in LIBRARIES[library][1]:
                twin = copy.copy(self)
                twin.library_off = library
                yield twin


def _spell(value: Any) -> str:
    return "x".join(map(_spell, value)) if isinstance(value, tuple) else str(value)
