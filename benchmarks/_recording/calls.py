"""A call of an operator, described without its data. Each description prints as the code that makes it."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

# A longer list of numbers is data, and not a setting.
_MOST_NUMBERS = 16
_LONGEST_TEXT = 40


class CannotReplay(Exception):
    """Its message follows the words "not replayed, because"."""


class _PrintsAsCode:
    def __repr__(self) -> str:
        values = [(one, getattr(self, one.name)) for one in fields(self)]  # type: ignore[arg-type]
        parts = [
            f"{one.name}={value!r}" if one.kw_only else repr(value) for one, value in values if _is_set(one, value)
        ]
        return f"{type(self).__name__}({', '.join(parts)})"


def _is_set(one: Any, value: object) -> bool:
    return not one.kw_only or (value != one.default and value != {})


@dataclass(frozen=True, repr=False)
class Named(_PrintsAsCode):
    """A constant of the framework, such as float32 or channels_last. Also inf, -inf and nan."""

    name: str


@dataclass(frozen=True, repr=False)
class Array(_PrintsAsCode):
    shape: tuple[int, ...]
    dtype: str
    # In elements. None if it is contiguous.
    strides: tuple[int, ...] | None = field(default=None, kw_only=True)
    device: str = field(default="cpu", kw_only=True)
    has_gradient: bool = field(default=False, kw_only=True)
    # The rest says only what keeps random values valid: a range for integers, the share of a mask that is true,
    # whether floats may be negative, and whether a vector is in order.
    within: tuple[int, int] | None = field(default=None, kw_only=True)
    share_true: float | None = field(default=None, kw_only=True)
    is_positive: bool = field(default=False, kw_only=True)
    is_sorted: bool = field(default=False, kw_only=True)

    def without_values(self) -> "Array":
        return Array(self.shape, self.dtype, strides=self.strides, device=self.device, has_gradient=self.has_gradient)


@dataclass(frozen=True, repr=False)
class Call(_PrintsAsCode):
    name: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    # For Chainer: the arguments and keywords that its function object was made with.
    made_with: tuple[Sequence[Any], Mapping[str, Any]] | None = field(default=None, kw_only=True)
    direction: str = field(default="forward", kw_only=True)
    # How often one call of the recorded function makes it.
    times: int = field(default=1, kw_only=True)

    @property
    def arrays(self) -> list[Array]:
        return [one for one in _leaves([self.args, self.kwargs]) if isinstance(one, Array)]

    @property
    def device(self) -> str:
        on_gpu = any(one.device == "cuda" for one in self.arrays) or Named("cuda") in self.kwargs.values()
        return "cuda" if on_gpu else "cpu"

    @property
    def key(self) -> str:
        """Equal for calls that do the same work."""
        plain = lambda one: one.without_values() if isinstance(one, Array) else one
        parts = map_leaves((self.args, self.kwargs, self.made_with), plain)
        return repr(replace(self, args=parts[0], kwargs=parts[1], made_with=parts[2], times=1))

    @property
    def label(self) -> str:
        """Its first shapes, and a digest that tells it from calls that differ in anything else."""
        shapes = ["x".join(map(str, one.shape)) or "scalar" for one in self.arrays[:2]]
        digest = hashlib.sha256(self.key.encode()).hexdigest()[:6]
        return " ".join([*shapes, *(one.dtype for one in self.arrays[:1]), digest])


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map_leaves(one, convert) for one in value)
    if isinstance(value, dict):
        return {key: map_leaves(one, convert) for key, one in value.items()}
    if isinstance(value, slice):
        return slice(*(map_leaves(one, convert) for one in (value.start, value.stop, value.step)))
    return convert(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _leaves(one)
    else:
        yield value


def described(value: Any, describe_own: Callable[[Any], Any]) -> Any:
    """`describe_own` turns the framework's objects into descriptions or numbers, and returns others as they are."""

    def describe(leaf: Any) -> Any:
        leaf = describe_own(leaf)
        if isinstance(leaf, float):
            # More digits would tell of the data, and make calls differ between builds.
            return float(f"{leaf:.3g}") if math.isfinite(leaf) else Named(str(leaf))
        is_short_text = type(leaf) is str and len(leaf) <= _LONGEST_TEXT
        if leaf is None or leaf is ... or is_short_text or type(leaf) in (bool, int, complex, Array, Named):
            return leaf
        raise CannotReplay(f"it takes a {type(leaf).__name__}")

    return map_leaves(value, describe)


def is_data(value: object, most_numbers: int = _MOST_NUMBERS) -> bool:
    """Whether this is a list that holds the user's numbers."""
    return (
        isinstance(value, list | tuple) and sum(isinstance(one, int | float) for one in _leaves(value)) > most_numbers
    )
