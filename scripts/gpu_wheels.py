"""`make gpu-wheels`: fetch what `make gpu-check` needs besides NumPy, SciPy and the frameworks that are installed."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from email import message_from_bytes
from importlib.metadata import requires
from pathlib import Path

from chainer_repository import download_source
from gpu_check import WHEELS
from gpu_check.builds import CHAINER_RELEASES
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from opwatch.project.frameworks import FRAMEWORKS

_LIMIT_MB = 60
_INSTALLED = ("numpy", "scipy")
_GLIBC_MINORS = range(17, 29)


def download(folder: Path, target: list[str], *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", str(folder)]
    subprocess.run([*command, *target, *arguments], check=True)


def lacking_dependencies(folder: Path, python: str) -> list[str]:
    """pip reads markers for the Python that runs it, so it leaves out what only another needs, such as tomli."""
    environment = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    wheels = {parse_wheel_filename(wheel.name)[0]: wheel for wheel in folder.glob("*.whl")}
    needed = [Requirement(line) for wheel in wheels.values() for line in _requirements_of(wheel)]
    return [
        f"{one.name}{one.specifier}"
        for one in needed
        if canonicalize_name(one.name) not in wheels and one.marker and one.marker.evaluate(environment)
    ]


def _requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        return list(message_from_bytes(archive.read(metadata)).get_all("Requires-Dist", []))


def pack_chainer(version: str) -> None:
    """Chainer has no wheels, but it is pure Python, so its installed files travel as they are."""
    install = FRAMEWORKS["chainer"].install_source
    assert install is not None
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        site.mkdir()
        install(download_source(version, Path(scratch, "source")), site)
        shutil.make_archive(str(WHEELS / f"chainer-{version}"), "zip", site)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="The GPU machine's version.")
    parser.add_argument("--arch", default="x86_64", help="The GPU machine's processor.")
    parser.add_argument("--for-cupy", nargs="*", default=[], help="Such as cupti-python==13.0.1, without dependencies.")
    arguments = parser.parse_args()
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS)]
    target = ["--python-version", arguments.python, *(f"--platform={tag}_{arguments.arch}" for tag in tags)]

    shutil.rmtree(WHEELS, ignore_errors=True)
    own = [one for one in requires("opwatch") or () if "extra ==" not in one and not one.startswith(_INSTALLED)]
    download(WHEELS / "host", target, *own)
    while lacking := lacking_dependencies(WHEELS / "host", arguments.python):
        download(WHEELS / "host", target, *lacking)
    pins = FRAMEWORKS["chainer"].requirements
    download(WHEELS / "chainer", target, *(f"{name}=={pin}" if pin else name for name, pin in pins.items()))
    if arguments.for_cupy:
        download(WHEELS / "cupy", target, "--no-deps", *arguments.for_cupy)
    for version in CHAINER_RELEASES:
        pack_chainer(version)
    megabytes = sum(path.stat().st_size for path in WHEELS.rglob("*") if path.is_file()) / 1e6
    print(f"{WHEELS.name}/ holds {megabytes:.1f} MB, for Python {arguments.python}.")
    if megabytes > _LIMIT_MB:
        sys.exit(f"That is over the limit of {_LIMIT_MB} MB.")


if __name__ == "__main__":
    main()
