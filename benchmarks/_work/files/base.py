"""What every method of protection offers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Places:
    # The user's folder, in which the code runs.
    folder: str
    # The temporary folder of the whole command. What is written there is shared with the host.
    scratch: str
    # This worker's own folder in the scratch folder.
    private: str
    # Where downloads are kept between runs, each under its absolute path.
    downloads: str


class Files:
    """The files as a process sees them. This base class protects nothing, and serves code that may write."""

    def __init__(self, places: Places) -> None:
        self.places = places
        # The user's folder, or the copy that stands in for it.
        self.folder = places.folder

    def renew(self, will_change: Iterable[str] = ()) -> None:
        """From now on, this process and those that it starts find the files as the user left them.

        The first call must come before any thread is started. `will_change` are files that the code is known to
        change. They are copied now, so that no clock runs meanwhile.
        """

    def changed(self) -> list[str]:
        """The user's files of which this run has a changed copy."""
        return []

    def has_new_files(self) -> bool:
        """Whether this run has made a file or folder that the next one will not find."""
        return False

    def keep_caches(self) -> None:
        """Add the bytecode and the models that this run has fetched to the real caches. Nothing is replaced."""

    def keep_downloads(self, digests: Iterable[tuple[int, str]]) -> list[str]:
        """Give every later run the new files that have one of these sizes and SHA-256 digests. Returns their paths."""
        return []

    def watch(self) -> None:
        """For an untimed run: refuse the changes that the kernel would let through."""
