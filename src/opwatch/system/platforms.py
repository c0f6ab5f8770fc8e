"""Says which operating systems can't run opwatch, or can't measure. It imports only the standard library."""

import sys


def why_it_cannot_run() -> str | None:
    if sys.platform in ("win32", "cygwin"):
        return "opwatch does not run on Windows, since it needs forks, symbolic links and long paths. Run it in WSL 2."
    return None


def why_it_cannot_measure() -> str | None:
    if sys.platform == "linux":
        return None
    return (
        f"opwatch measures only on Linux, and this is {'macOS' if sys.platform == 'darwin' else sys.platform}. "
        "It has to fork after a framework is imported, keep both sides on one core, and subtract the time spent "
        "waiting for it. Run it in a Linux container or virtual machine."
    )
