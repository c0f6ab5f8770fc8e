"""What each framework needs in its environment, and how it is installed by default."""

import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ..errors import BuildError


def pinned_numpy(python: str) -> str:
    """NumPy 1 wherever it has wheels: PyTorch before 2.3 needs it. 2.1 can still promote types as 1 did."""
    minor = Version(python).minor
    return "1.26.4" if minor < 13 else "2.1.3" if minor == 13 else "2.3.5"


@dataclass(frozen=True)
class Recipe:
    distribution: str
    # Name to version, or to "" for any.
    requirements: Mapping[str, str] = field(default_factory=dict)
    oldest: Version = field(default_factory=lambda: Version("0"))
    needs_gpu: bool = False
    # About the room that one build takes.
    build_gb: float = 0.5
    # Installs from a source tree without building. A framework that has none is installed from wheels.
    unpack: Callable[[Path, Path], None] | None = None
    # Packages that must match the release.
    companions: Callable[[Version], list[str]] = lambda version: []


def _unpack_chainer(source: Path, site: Path) -> None:
    """Chainer is pure Python, and a wheel would take 7 s to make and install."""
    if not (source / "chainer" / "__init__.py").is_file():
        raise BuildError("its source tree has no chainer/__init__.py")
    for package in ("chainer", "chainerx"):
        if (source / package).is_dir():
            shutil.move(source / package, site / package)
    if (site / "chainerx").is_dir():
        (site / "chainerx" / "_build_info.py").write_text("build_chainerx = False\n")
    # Before 4.0, importing Chainer looks up its own version.
    setup = source / "setup.py"
    found = re.search(rb"\bversion=['\"](\d[\w.]*)['\"]", setup.read_bytes() if setup.exists() else b"")
    if not found and (site / "chainer" / "_version.py").exists():
        found = re.search(rb"__version__ = ['\"](\d[\w.]*)", (site / "chainer" / "_version.py").read_bytes())
    version = found[1].decode() if found else "0"
    metadata = site / f"chainer-{version}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: chainer\nVersion: {version}\n")


def _torchvision(torch: Version) -> list[str]:
    if torch.is_prerelease:
        return []
    minor = torch.minor + (15 if torch.major == 2 else 1)
    micro = torch.micro + (torch.release[:2] == (2, 0))
    return [f"torchvision==0.{minor}.{micro}"]


RECIPES = {
    "chainer": Recipe(
        "chainer",
        # Current setuptools has dropped the pkg_resources that Chainer imports.
        {"setuptools": "69.5.1", "six": "", "filelock": "", "protobuf": "", "typing_extensions": ""},
        oldest=Version("1.21"),
        unpack=_unpack_chainer,
    ),
    "torch": Recipe("torch", {"pillow": "", "requests": ""}, build_gb=6, companions=_torchvision),
    "cupy": Recipe("cupy-cuda12x", needs_gpu=True),
    "numpy": Recipe("numpy"),
}
