"""The asv plugin. A config turns it on with `"plugins": [".opwatch.plugin"]`."""

from functools import cache

from ..system.interrupts import exit_at_once_on_signals


@cache
def setup() -> None:
    """asv calls this after it has read the config, and before it runs the command."""
    # The imports take about a second, and a signal must end the program during that time too.
    exit_at_once_on_signals()
    from .dispatch import install

    install()
