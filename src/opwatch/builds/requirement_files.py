"""Makes the environment that a requirements file, `pylock.toml` or `uv.lock` describes."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from ..project.pip_settings import PipSettings, local_path
from ..project.source_tree import SourceTree
from ..project.toml import read_toml
from ..system.console import say
from ..system.credentials import protect, remember_secrets
from ..system.errors import BuildError, OpwatchError
from ..system.files import MAX_EDITED_MB, require_size
from ..system.python_versions import markers_for
from ..system.text import one_line
from .uv import InstallRequest
from .virtualenvs import Virtualenvs, version_in

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[ =]*(.*)")
_LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_MAX_LOCK_MB = 50


def environment_from(file: Path, label: str, virtualenvs: Virtualenvs) -> tuple[str, PipSettings]:
    """The Python of a virtualenv with what the file asks for, and pip's settings with the file's own."""
    virtualenvs = replace(virtualenvs, folder=file.parent)
    try:
        is_lock = file.suffix in (".lock", ".toml") and _is_toml_lock(file)
        lines = list(_lines_of_lock(file, label, virtualenvs) if is_lock else _lines_of(file))
        remember_secrets(lines)
        request, pip = _sorted_out(lines, file.parent, label, virtualenvs.uv.pip)
        if not request.requirements:
            raise OpwatchError(f"{label} names no package to install.")
        virtualenvs = replace(virtualenvs, pip=pip)
        pins = virtualenvs.resolve(request)
    except BuildError as error:
        raise OpwatchError(f"Can't resolve {label} for Python {virtualenvs.python_version}: {error}") from error
    versions = [pin for pin in pins.values() if version_in(pin)]
    return virtualenvs.with_exactly(pins, label, replace(request, constraints=versions)), pip


def _is_toml_lock(file: Path) -> bool:
    """Some tools call a requirements file `requirements.lock`."""
    require_size(file, _MAX_LOCK_MB)
    return file.suffix == ".toml" or b"\n[[package" in file.read_bytes()


def _lines_of(file: Path, including: tuple[Path, ...] = ()) -> Iterator[str]:
    """With those of the files that it includes."""
    if file in including:
        raise OpwatchError(f"{file} includes itself.")
    try:
        require_size(file, MAX_EDITED_MB)
        content = file.read_bytes()
        # PowerShell saves the output of `pip freeze` as UTF-16.
        text = content.decode(json.detect_encoding(content))
    except (OSError, UnicodeError) as error:
        raise OpwatchError(f"Can't read {file}: {error}.") from None
    for line in _logical_lines(text):
        option, value = _option_in(line)
        if option == "--requirement":
            yield from _lines_of((file.parent / value).resolve(), (*including, file))
        elif option in ("--constraint", "--find-links") and (path := local_path(value)):
            yield f"{option} {file.parent / path}"
        else:
            yield line


def _logical_lines(text: str) -> Iterator[str]:
    joined = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines()).replace("\\\n", " ")
    return filter(None, map(str.strip, joined.splitlines()))


def _option_in(line: str) -> tuple[str | None, str]:
    found = _OPTION.fullmatch(line)
    return (_LONG_NAMES.get(found[1], found[1]), os.path.expandvars(found[2]).strip("'\"")) if found else (None, line)


def _sorted_out(lines: list[str], folder: Path, label: str, pip: PipSettings) -> tuple[InstallRequest, PipSettings]:
    requirements, left_out = [], []
    for line in lines:
        option, value = _option_in(line)
        path = _path_in(value, folder) if option in (None, "--editable") else None
        if option == "--editable" or (path and path.is_dir()):
            # Another package may require it, and must not get a public one of that name in its place.
            left_out += re.findall(r"#egg=([\w.-]+)", value) or [SourceTree(path).name if path else value]
            # A folder is one version whichever file names it, and building it would write there.
            why = "is editable" if option else "is a folder"
            say(f"{label}: leaving out {one_line(value)}, which {why}. To keep it, name the virtual environment.")
        elif path and path.suffix == ".whl":
            rest = re.search(r"(\[[\w,-]*\])?(\s*;.*|\s+--hash.*)?$", line)
            assert rest is not None
            requirements.append(f"{path.name.partition('-')[0]}{rest[1] or ''} @ {path.as_uri()} {rest[2] or ''}")
        elif option == "--index-url":
            pip = replace(pip, index_url=protect(value))
        elif option == "--extra-index-url":
            pip = replace(pip, extra_index_urls=(*pip.extra_index_urls, protect(value)))
        elif option == "--find-links":
            pip = replace(pip, find_links=(*pip.find_links, protect(value)))
        elif option == "--constraint":
            pip = replace(pip, constraint_files=(*pip.constraint_files, protect(value)))
        elif option == "--trusted-host":
            pip = replace(pip, trusted_hosts=(*pip.trusted_hosts, value))
        elif option == "--no-binary":
            pip = replace(pip, no_binary=(*pip.no_binary, *value.split(",")))
        elif option in ("--no-index", "--pre"):
            pip = replace(pip, no_index=True) if option == "--no-index" else replace(pip, pre=True)
        elif option not in ("--prefer-binary", "--only-binary", "--require-hashes"):
            requirements.append(line)
    return InstallRequest(requirements, excluded=[name for name in left_out if re.fullmatch(r"[\w.-]+", name)]), pip


def _path_in(line: str, start: Path) -> Path | None:
    """The file or folder on this machine that a requirement names."""
    place = re.sub(r"^[\w.\[\],-]+\s*@\s*|(\[[\w,-]*\])?(\s*;.*|\s+--hash.*)?$", "", line)
    path = local_path(place) if place.startswith(".") or place.endswith(".whl") or "/" in place else None
    return path and (start / path).resolve()


def _lines_of_lock(file: Path, label: str, virtualenvs: Virtualenvs) -> Iterator[str]:
    lock = read_toml(file, _MAX_LOCK_MB)
    try:
        python = markers_for(virtualenvs.python_version)["python_full_version"]
        if not SpecifierSet(pythons := lock.get("requires-python", "")).contains(python):
            raise OpwatchError(f"{label} is for Python {pythons}. Choose one with --python, such as --python 3.12.")
        if "lock-version" in lock:
            packages = lock.get("packages", [])
            indexes = [one.get("index") for one in packages]
            yield from (_line_of_package(one, file.parent) for one in packages)
        elif "version" in lock and "package" in lock:
            indexes = [one["source"].get("registry") for one in lock["package"]]
            yield from _logical_lines(virtualenvs.uv.export_lock(file))
        else:
            raise OpwatchError(f"{label} is neither a pylock.toml nor a uv.lock. Export it as a requirements file.")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OpwatchError(f"{label} is not a valid lock file: {error!r}.") from None
    # pip's own index stands in for the public one, since it may be the only mirror that can be reached.
    for index in (one for one in dict.fromkeys(indexes) if one and "//pypi.org/" not in one):
        yield f"--find-links {file.parent / index}" if "://" not in index else f"--extra-index-url {index}"


def _line_of_package(package: dict[str, Any], folder: Path) -> str:
    """One entry of a pylock.toml, as a line of a requirements file."""

    def place(source: dict[str, Any]) -> str:
        return str(source.get("url") or (folder / source["path"]).resolve().as_uri())

    name, marker = package["name"], f" ; {package['marker']}" if "marker" in package else ""
    if "directory" in package:
        return f"--editable {name}"
    if vcs := package.get("vcs"):
        subdirectory = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        return f"{name} @ {vcs['type']}+{place(vcs)}@{vcs['commit-id']}{subdirectory}{marker}"
    files = [*package.get("wheels", ()), *filter(None, map(package.get, ("sdist", "archive")))]
    is_local = len(files) == 1 and not place(files[0]).startswith("http")
    pin = f"{name} @ {place(files[0])}" if "archive" in package or is_local else f"{name}=={package['version']}"
    hashes = [f" --hash={kind}:{value}" for one in files for kind, value in one.get("hashes", {}).items()]
    return pin + marker + "".join(hashes)
