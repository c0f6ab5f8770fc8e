"""The `opwatch` program. Each command here turns its arguments into one call of `commands/`."""

from ..system.interrupts import exit_at_once_on_signals


def main() -> None:
    # The imports take about a second, and a signal must end the program during that time too.
    exit_at_once_on_signals()
    from .program import run

    raise SystemExit(run())
