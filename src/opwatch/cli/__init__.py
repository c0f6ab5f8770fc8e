"""The `opwatch` program. Each command here turns its arguments into one call of `commands/`."""

from ..system.startup import starting_up


def main() -> None:
    with starting_up():
        from .program import run

    raise SystemExit(run())
