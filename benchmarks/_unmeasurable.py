"""The errors by which an adapter, or its GPU, says that a case can't be measured here."""

from typing import Any


class Unsupported(NotImplementedError):
    """The case needs a device, an API or memory that is not available. asv treats this as a skip."""


class MissingCompanion(Unsupported):
    """A package beside the framework can't be imported, which is not the revision's fault.

    The worker recognises this class by its name.
    """


class MachineFault(Unsupported):
    """The GPU can't be used, through no fault of the revision. The worker recognises this class by its name."""


class CannotMeasure(Exception):
    """The framework has changed under the adapter, so a number would not mean what it should. It is never a skip."""


def require_names(owner: Any, *names: str, to: str) -> None:
    """Fail if a name has moved. Python would let us set it all the same, to no effect."""
    for name in names:
        if not hasattr(owner, name):
            where = getattr(owner, "__name__", type(owner).__name__)
            raise CannotMeasure(f"this revision has no {where}.{name}, which opwatch needs to {to}")
