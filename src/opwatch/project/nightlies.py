"""How nightly wheels are named, and where each framework's wheels record the commit that they were built from."""

import re
from dataclasses import dataclass
from datetime import date, datetime

from packaging.version import InvalidVersion, Version

# PyTorch dates a nightly as in 2.6.0.dev20241112+cpu, and NumPy as in 2.3.0.dev0+git20241112.abc1234.
_DATED_LOCAL = re.compile(r"git(\d{8})\.[0-9a-f]+")
DAY = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Upstream:
    repository: str
    # A file in the wheel, and the variable to which it assigns the commit.
    version_file: str
    commit_variable: str
    # Set if nightlies are built from copies on a branch of their own. In a copy's subject, it finds the original.
    original_in_subject: re.Pattern[str] | None = None

    def original_of(self, subject: str) -> str | None:
        found = self.original_in_subject and self.original_in_subject.fullmatch(subject)
        return found[1] if found else None


# Chainer and CuPy have no nightlies.
UPSTREAMS = {
    "torch": Upstream(
        "https://github.com/pytorch/pytorch",
        "torch/version.py",
        "git_version",
        re.compile(rf"{DAY.pattern} nightly release \(([0-9a-f]{{40}})\)"),
    ),
    "numpy": Upstream("https://github.com/numpy/numpy", "numpy/version.py", "git_revision"),
}


def day_of(version: Version) -> date | None:
    """None for a version that is not a nightly's."""
    if version.dev is None:
        return None
    stamp = _DATED_LOCAL.fullmatch(version.local or "")
    digits = stamp[1] if stamp else str(version.dev)
    try:
        return datetime.strptime(digits, "%Y%m%d").date() if len(digits) == len("YYYYMMDD") else None
    except ValueError:
        return None


def variant_of(version: Version) -> str | None:
    """The kind of build, such as cpu or cu124."""
    return None if _DATED_LOCAL.fullmatch(version.local or "") else version.local


def dev_version(name: str) -> Version | None:
    try:
        version = Version(name)
    except InvalidVersion:
        return None
    return version if version.is_devrelease else None
