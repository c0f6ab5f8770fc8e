"""Cases, and the labels that name their series."""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any

from ..._contract.facts import Tier
from ..._frameworks import ADAPTERS, under_test
from ..identity.digests import describe, fingerprint

SMOKE, STANDARD, FULL, WIDE = TIERS = tuple(tier.value for tier in Tier)
LAYOUTS = ("contiguous", "channels_last", "strided", "transposed", "broadcast")
# Seconds allowed for one step of a case, including its check.
TIMEOUTS = {SMOKE: 30.0, STANDARD: 120.0, FULL: 3600.0, WIDE: 300.0}

# A memory address, or an array whose middle is left out.
_INCOMPLETE_TEXT = re.compile(r" at 0x[0-9a-fA-F]+|\.\.\.,?\s")
_LIBRARIES = sorted({library for adapter in ADAPTERS.values() for library in adapter.libraries})


@dataclass(frozen=True)
class Variation:
    """What the harness has changed in a case that it derived from a declared one. A declared case has the defaults.

    These are not keywords of `Case`, because a declaration may have parameters of the same names.
    """

    # True for the variants of the `wide` tier and the cases of `opwatch sweep`. A large case counts as declared.
    is_generated: bool = False
    mode: str = "train"
    # The inputs that have the case's layout.
    laid_out: tuple[str, ...] = ("x",)
    # What the drawn values are turned into, such as "sorted".
    pattern: str | None = None
    # Another way to call the same function, such as "method".
    spelling: str | None = None
    # If there are any, one call runs each of these cases in turn.
    steps: tuple["Case", ...] = ()
    is_forward_only: bool = False
    # For a case of `opwatch sweep`: the memory that it needs.
    swept_bytes: int | None = None
    # For such a case of a normalisation: whether the rows and columns of `x` have scales of their own.
    is_uneven: bool = False
    # For a large case: the small case whose rows it repeats, and the device that it is meant for.
    tile: "Case | None" = None
    only_device: str | None = None


class Case:
    """One shape, dtype and layout to run an operator with.

    `only` lists the frameworks that run it. Any other keyword is a parameter, which the declaration's functions
    receive if they have an argument of that name.
    """

    variation = Variation()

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
        laid_out = self.variation.laid_out
        inputs = "" if laid_out == ("x",) else f"{'+'.join(laid_out)}:"
        words = [self.work, *([] if self.layout == "contiguous" else [inputs + self.layout])]
        return " ".join([*words, f"{self.library_off}_off"] if self.library_off else words)

    @cached_property
    def work(self) -> str:
        """The label without layout and library. An operator's cases with equal `work` compute the same result."""
        words = [_format(self.shape), *(f"{name}={_format(value)}" for name, value in sorted(self.parameters.items()))]
        variation = self.variation
        kind = "large" if variation.tile else "changing_shape" if variation.steps else None
        others = [self.dtype, variation.pattern, variation.spelling, variation.mode, kind]
        return " ".join([*words, *(word for word in others if word and word not in ("float32", "train"))])

    @property
    def is_wide(self) -> bool:
        return self.tier == WIDE or self.variation.is_generated

    def varied(
        self,
        *,
        shape: tuple[int, ...] | None = None,
        parameters: dict[str, Any] | None = None,
        dtype: str | None = None,
        layout: str | None = None,
        tier: str = WIDE,
        **variation: Any,
    ) -> "Case":
        """A generated case with these settings and every library on. Further keywords are fields of `Variation`."""
        case = copy.copy(self)
        vars(case).pop("work", None)
        case.tier, case.dtype, case.layout, case.library_off = tier, dtype or self.dtype, layout or self.layout, None
        case.shape = self.shape if shape is None else shape
        case.parameters = self.parameters if parameters is None else parameters
        case.variation = replace(self.variation, **{"is_generated": True, **variation})
        return case

    @property
    def dimensions(self) -> list[int]:
        """The shape as a flat list of the integers that the label starts with."""
        return [int(size) for size in takewhile(lambda size: isinstance(size, Integral), _flatten(self.shape))]

    @property
    def values(self) -> dict[str, Any]:
        """What the declaration's functions can take as arguments, besides the inputs."""
        return {"shape": self.shape, "dtype": self.dtype, **self.parameters}

    def applies_to(self, device: str) -> bool:
        """False if the case is for another device, or turns off a library that does not run on this one anyway."""
        if self.variation.only_device not in (None, device):
            return False
        return self.library_off is None or under_test().libraries[self.library_off] == device

    def as_listed(self, libraries: Iterable[str]) -> Iterator["Case"]:
        """Yield this case if it runs on the framework under test, then a copy with each of `libraries` off.

        Only contiguous float32 cases get the copies.
        """
        framework = under_test()
        layouts = (*framework.layouts, "broadcast")
        runs_here = self.layout in layouts if self.only is None else framework.name in self.only
        runs_here &= self.dtype != "bfloat16" or self.dtype in framework.dtypes
        if not runs_here:
            return
        yield self
        if (self.dtype, self.layout) != ("float32", "contiguous"):
            return
        for library in libraries:
            if library not in _LIBRARIES:
                raise ValueError(f"`libraries` has '{library}', but may only have {', '.join(_LIBRARIES)}")
            if library in framework.libraries:
                without = copy.copy(self)
                without.library_off = library
                yield without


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
