"""What the host needs to know about each framework. Its adapter in benchmarks/_frameworks/ knows the rest."""

import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ..system.errors import BuildError, OpwatchError
from ..system.text import did_you_mean


@dataclass(frozen=True)
class Framework:
    # The name that it is imported by, and that --framework takes.
    name: str
    title: str
    # Its name on the package index.
    distribution: str
    # Packages that its environment needs, each with a version, or with "" for any version.
    requirements: Mapping[str, str] = field(default_factory=dict)
    oldest_release: Version = field(default_factory=lambda: Version("0"))
    needs_gpu: bool = False
    # Roughly how much disk space one build takes.
    build_gb: float = 0.5
    # The `install_timeout` that `opwatch init` writes, if a source build takes longer than asv's default allows.
    install_timeout: int | None = None
    # Installs a source tree into a folder without building it. Without this, wheels are installed.
    install_source: Callable[[Path, Path], None] | None = None
    # Given a release, the requirements of other packages that must match it.
    companions: Callable[[Version], list[str]] = lambda version: []


def _install_chainer_source(source: Path, site: Path) -> None:
    """Chainer is pure Python, so moving its files is enough. Making and installing a wheel would take 7 s."""
    if not (source / "chainer" / "__init__.py").is_file():
        raise BuildError("its source tree has no chainer/__init__.py")
    for package in ("chainer", "chainerx"):
        if (source / package).is_dir():
            shutil.move(source / package, site / package)
    if (site / "chainerx").is_dir():
        (site / "chainerx" / "_build_info.py").write_text("build_chainerx = False\n")
    # Before 4.0, importing Chainer looks up its own version in the package metadata.
    setup = source / "setup.py"
    found = re.search(rb"\bversion=['\"](\d[\w.]*)['\"]", setup.read_bytes() if setup.exists() else b"")
    if not found and (site / "chainer" / "_version.py").exists():
        found = re.search(rb"__version__ = ['\"](\d[\w.]*)", (site / "chainer" / "_version.py").read_bytes())
    version = found[1].decode() if found else "0"
    metadata = site / f"chainer-{version}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: chainer\nVersion: {version}\n")


def _matching_torchvision(torch: Version) -> list[str]:
    if torch.is_prerelease:
        return []
    minor = torch.minor + (15 if torch.major == 2 else 1)
    micro = torch.micro + (torch.release[:2] == (2, 0))
    return [f"torchvision==0.{minor}.{micro}"]


_FOUR_HOURS = 4 * 3600
_RECORDS = (
    Framework(
        "chainer",
        "Chainer",
        distribution="chainer",
        # Current setuptools has dropped the pkg_resources that Chainer imports.
        requirements={"setuptools": "69.5.1", "six": "", "filelock": "", "protobuf": "", "typing_extensions": ""},
        oldest_release=Version("1.21"),
        install_source=_install_chainer_source,
    ),
    Framework(
        "torch",
        "PyTorch",
        distribution="torch",
        # torchvision is installed without its dependencies. Some of its releases also import pkg_resources.
        requirements={"pillow": "", "requests": "", "setuptools": "69.5.1"},
        build_gb=6,
        install_timeout=_FOUR_HOURS,
        companions=_matching_torchvision,
    ),
    Framework("cupy", "CuPy", distribution="cupy-cuda12x", needs_gpu=True, install_timeout=_FOUR_HOURS),
    Framework("numpy", "NumPy", distribution="numpy", install_timeout=_FOUR_HOURS),
)
FRAMEWORKS = {framework.name: framework for framework in _RECORDS}
DEFAULT_FRAMEWORK = _RECORDS[0]


def framework_named(name: str) -> Framework:
    if name not in FRAMEWORKS:
        raise OpwatchError(
            f"Unknown framework '{name}' (choose {', '.join(FRAMEWORKS)}).{did_you_mean(name, FRAMEWORKS)}"
        )
    return FRAMEWORKS[name]
