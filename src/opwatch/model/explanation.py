"""Where the time of one case goes, on both sides of a comparison."""

from .base import Record


class FunctionTime(Record):
    """The seconds that one call of the case spends in one function."""

    name: str
    # Relative to the import path. Empty for compiled code.
    file: str
    line: int
    added_seconds: float
    base_seconds: float
    head_seconds: float
    # Whether the function's code differs between the sides.
    touched: bool


class Dispatch(Record):
    """An operator or kernel that the framework runs during one call of the case."""

    name: str
    base_calls: float
    head_calls: float
    added_seconds: float


class Explanation(Record):
    """Both lists run from the most time added to the most time saved."""

    functions: tuple[FunctionTime, ...]
    dispatches: tuple[Dispatch, ...] = ()

    def leading(self, count: int, faster: bool) -> tuple[FunctionTime, ...]:
        """The functions that added the most time or, if the case got faster, saved the most."""
        ordered = self.functions[::-1] if faster else self.functions
        return tuple(function for function in ordered[:count] if (function.added_seconds < 0) == faster)
