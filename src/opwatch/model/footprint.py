"""How two builds differ, and what a case runs of that difference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CodeChange:
    # The functions that the head has added or edited, each as `file:qualified name`.
    functions: frozenset[str] = frozenset()
    # Set if the change can't be pinned to particular cases, so that all get the full test.
    why_all_are_affected: str | None = None

    @property
    def is_worth_tracing(self) -> bool:
        """Even if every case is measured, a trace tells which of the changed functions they run."""
        return self.why_all_are_affected is None or bool(self.functions)


@dataclass(frozen=True)
class Footprint:
    """What tracing one case on both sides has shown."""

    # Whether the case runs or reads anything that differs, or may do so out of the tracer's sight.
    is_affected: bool
    # The changed functions that it runs.
    functions: frozenset[str] = frozenset()
