"""`opwatch init`: a new project on the packaged catalogue, or the plugin added to a project that exists."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import json5

from .errors import OpwatchError
from .files import write_atomically
from .project import CONFIG_NAMES, RELEASES, read_config
from .settings import FRAMEWORKS

PLUGIN = ".opwatch.plugin"
_PLACES_TO_TRY = 50
# A source build of these takes hours.
_INSTALL_SECONDS = dict.fromkeys(("torch", "cupy", "numpy"), 14400)
_IGNORED = "/env/\n/html/\n/profiles/\n__pycache__/\n"
_BENCHMARKS = '''\
"""opwatch's catalogue, and any operators or asv benchmarks in files beside this one."""

import os
from importlib import import_module

# opwatch's plugin sets the variable, so this project follows whichever opwatch is installed.
__path__.append(os.environ["OPWATCH_CATALOGUE"])
import_module("._frameworks", __name__).preload()
'''


def config_in(folder: Path) -> Path | None:
    return next((folder / name for name in CONFIG_NAMES if (folder / name).exists()), None)


def make_project(folder: Path, framework: str, repo: str) -> None:
    files = {"benchmarks/__init__.py": _BENCHMARKS}
    files |= {f"configs/{other}.json": _config(other, RELEASES, "../") for other in FRAMEWORKS if other != framework}
    for name, text in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise OpwatchError(f"{folder / name} is in the way. Choose another folder.")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    # Last, because it is what makes the folder a project.
    files[CONFIG_NAMES[0]] = _config(framework, repo, "")
    for name, text in files.items():
        write_atomically(folder / name, text)


def _config(framework: str, repo: str, root: str) -> str:
    folders = {"benchmark_dir": "benchmarks", "env_dir": "env", "results_dir": "results", "html_dir": "html"}
    config = {
        "version": 1,
        "project": framework,
        "repo": repo,
        "environment_type": "virtualenv",
        **{key: root + name for key, name in folders.items()},
        **({"install_timeout": _INSTALL_SECONDS[framework]} if framework in _INSTALL_SECONDS else {}),
        "plugins": [PLUGIN],
        "opwatch": {"framework": framework},
    }
    return json.dumps(config, indent=2, ensure_ascii=False) + "\n"


def add_plugin(path: Path) -> bool:
    """Every other byte stays. Returns whether it was missing."""
    plugins = read_config(path).plugins
    if not isinstance(plugins, list):
        raise OpwatchError(f'"plugins" in {path} must be a list, not {plugins!r}.')
    if PLUGIN in plugins:
        return False
    text = path.read_bytes().decode()
    wanted = {**json5.loads(text), "plugins": [PLUGIN, *plugins]}
    # A likely place may lie in a comment or a nested object, so the parser has the last word.
    for edited in islice(_edits(text, bool(plugins)), _PLACES_TO_TRY):
        if _parsed(edited) == wanted:
            write_atomically(path.resolve(), edited)
            return True
    raise OpwatchError(f'Can\'t find the place in {path}. Add "{PLUGIN}" to its "plugins" yourself.')


def _edits(text: str, has_others: bool) -> Iterator[str]:
    for found in re.finditer(r"""plugins["']?\s*:\s*\[""", text):
        yield f'{text[: found.end()]}"{PLUGIN}"{", " * has_others}{text[found.end() :]}'
    for found in re.finditer(r"\{(?=(?:[ \t]*\r?\n)*?(\r?\n[ \t]*)\S)|\{", text):
        yield f'{text[: found.end()]}{found[1] or ""}"plugins": ["{PLUGIN}"],{text[found.end() :]}'


def _parsed(text: str) -> Any:
    try:
        return json5.loads(text)
    except ValueError:
        return None
