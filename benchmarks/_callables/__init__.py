"""Checks a user's plain callables in the user's own process, for `opwatch.versus`."""
