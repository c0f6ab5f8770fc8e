"""Writes a new project's files, or adds the plugin to an existing config."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import json5

from ..system.errors import OpwatchError
from ..system.files import write_atomically
from .config_files import framework_config, read_config
from .config_search import CONFIG_NAMES
from .frameworks import FRAMEWORKS, Framework
from .library import Library
from .location import RELEASES
from .project import PLUGIN
from .source_tree import SourceTree

EXAMPLE_FILE = Path("benchmarks", "kernels.py")
# A library's project keeps all but its config here. pytest does not look into a hidden folder.
LIBRARY_FOLDER = ".speed"
_MAX_EDITS_TO_TRY = 50
# The last CuPy that has cuDNN, and the last cuDNN of the major version that it is linked to.
_CHAINER_CUDA_PACKAGES = {"cupy-cuda12x": "13.6.0", "nvidia-cudnn-cu12": "8.9.7.29"}
_GITIGNORE = "/env/\n/html/\n/profiles/\n__pycache__/\n"
BENCHMARKS_INIT = '''\
"""opwatch's catalogue, and any operators or asv benchmarks in files beside this one."""

import os
from importlib import import_module

# opwatch's plugin sets the variable, so this project follows whichever opwatch is installed.
__path__.append(os.environ["OPWATCH_CATALOGUE"])
import_module("._frameworks", __name__).preload()
'''
# asv imports the plugin with the config's folder first on the path. Python takes a folder that has no __init__.py only
# if no real package has its name, so this file never hides an installed opwatch.
_STAND_IN = Path("opwatch", "plugin.py")
_STAND_IN_TEXT = '''\
"""Lets asv run without opwatch, whose plugin the config names. Where opwatch is installed, Python ignores this file.

Keep this folder free of an __init__.py, which would hide the real plugin.
"""
'''


def make_project(folder: Path, framework: Framework, repo: str, library: Library | None = None) -> None:
    files = {folder / "benchmarks" / "__init__.py": BENCHMARKS_INIT}
    if library:
        files[folder / EXAMPLE_FILE] = library.example(framework)
    # A library's benchmarks could not be imported under another framework's config.
    for other in () if library else FRAMEWORKS.values():
        if other is not framework:
            files[framework_config(folder, other.name)] = _config_text(other, RELEASES, root="../")
    if not library:
        chainer_cuda = _config_text(FRAMEWORKS["chainer"], RELEASES, root="../", packages=_CHAINER_CUDA_PACKAGES)
        files[framework_config(folder, "chainer-cuda")] = chainer_cuda
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise OpwatchError(f"{path} is in the way. Choose another folder.")
    if not (folder / ".gitignore").exists():
        files[folder / ".gitignore"] = _GITIGNORE
    # Written last, so that an interrupted `init` does not leave something that looks like a project.
    files[folder / CONFIG_NAMES[0]] = _config_text(framework, repo, root="", library=library)
    for path, text in files.items():
        write_atomically(path, text)


def make_library_project(folder: Path, tree: SourceTree) -> Path:
    """For the library's pytest benchmarks. Returns the config."""
    root = Path(os.path.relpath(tree.root, folder)).as_posix()
    config = {
        "version": 1,
        "project": tree.name,
        "repo": root,
        **{f"{name}_dir": f"{LIBRARY_FOLDER}/{name}" for name in ("env", "results", "html")},
        "plugins": [PLUGIN],
        "opwatch": {"distribution": tree.name, "tests": root, "site": "opwatch"},
    }
    if not (ignored := folder / LIBRARY_FOLDER / ".gitignore").exists():
        write_atomically(ignored, _GITIGNORE)
    write_atomically(folder / CONFIG_NAMES[0], json.dumps(config, indent=2, ensure_ascii=False) + "\n")
    return folder / CONFIG_NAMES[0]


def _config_text(
    framework: Framework,
    repo: str,
    root: str,
    library: Library | None = None,
    packages: Mapping[str, str] | None = None,
) -> str:
    folders = {"benchmark_dir": "benchmarks", "env_dir": "env", "results_dir": "results", "html_dir": "html"}
    config = {
        "version": 1,
        "project": library.package if library else framework.name,
        "repo": repo,
        "environment_type": "virtualenv",
        **{key: root + name for key, name in folders.items()},
        **({"install_timeout": framework.install_timeout} if framework.install_timeout else {}),
        **({"matrix": {"req": {name: [pin] for name, pin in packages.items()}}} if packages else {}),
        "plugins": [PLUGIN],
        "opwatch": {"framework": framework.name, **(asdict(library) if library else {})},
    }
    return json.dumps(config, indent=2, ensure_ascii=False) + "\n"


def add_plugin(path: Path) -> bool:
    """Insert the plugin's name, keeping the file's comments and layout. Returns False if it is there already."""
    plugins = read_config(path).plugins
    if not isinstance(plugins, list):
        raise OpwatchError(f'"plugins" in {path} must be a list, not {plugins!r}.')
    if PLUGIN in plugins:
        return False
    text = path.read_bytes().decode()
    expected = {**_parse(text), "plugins": [PLUGIN, *plugins]}
    # A place that looks right may be inside a comment or a nested object, so each edit is parsed to check it.
    for edited in islice(_candidate_edits(text, bool(plugins)), _MAX_EDITS_TO_TRY):
        if _parse_or_none(edited) == expected:
            write_atomically(path.resolve(), edited)
            return True
    raise OpwatchError(f'Can\'t find the place in {path}. Add "{PLUGIN}" to its "plugins" yourself.')


def add_stand_in(config: Path) -> Path | None:
    """Writes the file that asv loads in place of a missing opwatch. None if it would be in the way of something."""
    folder = config.absolute().parent
    path = folder / _STAND_IN
    if path.is_file():
        return path
    # A build may take any folder at its top for one of its packages, and setuptools then refuses to choose.
    if any(os.path.lexists(folder / name) for name in ("pyproject.toml", "setup.py", "setup.cfg", _STAND_IN.parent)):
        return None
    write_atomically(path, _STAND_IN_TEXT)
    return path


def _candidate_edits(text: str, has_other_plugins: bool) -> Iterator[str]:
    for found in re.finditer(r"""plugins["']?\s*:\s*\[""", text):
        yield f'{text[: found.end()]}"{PLUGIN}"{", " * has_other_plugins}{text[found.end() :]}'
    # After an opening brace, with the indentation of the next line.
    for found in re.finditer(r"\{(?=(?:[ \t]*\r?\n)*?(\r?\n[ \t]*)\S)|\{", text):
        yield f'{text[: found.end()]}{found[1] or ""}"plugins": ["{PLUGIN}"],{text[found.end() :]}'


def _parse(text: str) -> Any:
    # NaN stays text, because as a number it would not equal itself.
    return json5.loads(text, parse_constant=str)


def _parse_or_none(text: str) -> Any:
    try:
        return _parse(text)
    except ValueError:
        return None
