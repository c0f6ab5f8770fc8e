"""Records the operators that a function dispatches, and replays them as cases. A recorded file imports these names."""

from .calls import Array, Call, Named
from .cases import cases_for

__all__ = ["Array", "Call", "Named", "cases_for"]
