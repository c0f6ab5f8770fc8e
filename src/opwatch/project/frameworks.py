"""What the host needs to know about each framework. Its adapter in benchmarks/_frameworks/ knows the rest."""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..system.errors import BuildError, OpwatchError
from ..system.text import did_you_mean


@dataclass(frozen=True)
class Package:
    """Anything whose releases are on the package index."""

    name: str
    # Its name on the index.
    distribution: str
    oldest_release: Version = field(default_factory=lambda: Version("0"))
    # Installs a source tree into a folder without building it. Without this, wheels are installed.
    install_source: Callable[[Path, Path], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Framework(Package):
    """A package that has a catalogue. Its `name` is the one that it is imported by, and that --framework takes."""

    title: str
    # Packages that its environment needs, each with a version, or with "" for any version.
    requirements: Mapping[str, str] = field(default_factory=dict)
    can_use_gpu: bool = True
    needs_gpu: bool = False
    # Whether its kernels are CuPy's, which need a CUDA toolkit to be compiled.
    runs_on_cupy: bool = False
    # Roughly how much disk space one build takes.
    build_gb: float = 0.5
    # The `install_timeout` that `opwatch init` writes, if a source build takes longer than asv's default allows.
    install_timeout: int | None = None
    # All that `install_source` reads of a source tree.
    source_paths: tuple[str, ...] = ()
    # Packages on the index that are installed with each release, in the newest version that accepts it.
    companion_names: tuple[str, ...] = ()
    # The top-level modules that its builds have besides `name`.
    further_modules: tuple[str, ...] = ()

    def is_named(self, distribution: str) -> bool:
        """Whether this is the framework on the index, where a name may add a CUDA version, as cupy-cuda12x does."""
        return re.fullmatch(rf"{self.name}(-(cuda\d|rocm-\d).*)?", canonicalize_name(distribution)) is not None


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


SOURCE_BUILD_SECONDS = 4 * 3600
_RECORDS = (
    Framework(
        "chainer",
        title="Chainer",
        distribution="chainer",
        # Current setuptools has dropped the pkg_resources that Chainer imports.
        requirements={"setuptools": "69.5.1", "six": "", "filelock": "", "protobuf": "", "typing_extensions": ""},
        oldest_release=Version("1.21"),
        runs_on_cupy=True,
        install_source=_install_chainer_source,
        source_paths=("chainer", "chainerx", "setup.py"),
    ),
    Framework(
        "torch",
        title="PyTorch",
        distribution="torch",
        # torchvision is installed without its dependencies. Some of its releases also import pkg_resources.
        requirements={"pillow": "", "requests": "", "setuptools": "69.5.1"},
        build_gb=6,
        install_timeout=SOURCE_BUILD_SECONDS,
        companion_names=("torchvision",),
        further_modules=("functorch", "torchgen"),
    ),
    Framework(
        "cupy",
        title="CuPy",
        distribution="cupy-cuda12x",
        needs_gpu=True,
        runs_on_cupy=True,
        install_timeout=SOURCE_BUILD_SECONDS,
    ),
    Framework("numpy", title="NumPy", distribution="numpy", can_use_gpu=False, install_timeout=SOURCE_BUILD_SECONDS),
)
FRAMEWORKS = {framework.name: framework for framework in _RECORDS}
DEFAULT_FRAMEWORK = _RECORDS[0]
# Code that imports several is about the first of them here, which builds on the later ones.
FROM_THE_TOP = ("torch", "chainer", "cupy", "numpy")
_IMPLIED_BY = {"torchvision": "torch", "torchaudio": "torch", "timm": "torch", "triton": "torch", "cupyx": "cupy"}


def topmost_framework(imported: Iterable[str]) -> str | None:
    """The framework of code that imports these packages."""
    frameworks = {_IMPLIED_BY.get(name, name) for name in imported}
    return next((name for name in FROM_THE_TOP if name in frameworks), None)


def framework_named(name: str) -> Framework:
    if name not in FRAMEWORKS:
        raise OpwatchError(
            f"Unknown framework '{name}' (choose {', '.join(FRAMEWORKS)}).{did_you_mean(name, FRAMEWORKS)}"
        )
    return FRAMEWORKS[name]
