"""The asv plugin. A config turns it on with `"plugins": [".opwatch.plugin"]`."""

from functools import cache

from ..system.startup import starting_up


@cache
def setup() -> None:
    """asv calls this after it has read the config, and before it runs the command."""
    with starting_up():
        from .dispatch import install

    install()
