"""Reads pip's config files and variables."""

import ast
import configparser
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from ..system.credentials import hide
from ..system.errors import OpwatchError
from ..system.text import one_line


def pip_config(environ: Mapping[str, str]) -> dict[str, str]:
    """By keys such as `global.index-url` and `:env:.index-url`."""
    # Asking pip takes a third of a second. It is left to say what is wrong with a file, and where other systems look.
    if sys.platform == "linux":
        with suppress(configparser.Error, UnicodeDecodeError):
            return _read(environ)
    return _ask_pip(environ)


def _ask_pip(environ: Mapping[str, str]) -> dict[str, str]:
    # A pip that is set to be quiet would list nothing, and a module in the working folder could hide one of its own.
    listed = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"],
        env={**environ, "PIP_QUIET": "0", "PYTHONSAFEPATH": "1"},
        capture_output=True,
        text=True,
    )
    if listed.returncode:
        raise OpwatchError(hide(f"Can't read pip's settings: {one_line(listed.stderr or listed.stdout)}"))
    return {key: ast.literal_eval(quoted) for key, quoted in re.findall(r"^([^\s=]+)=(.*)", listed.stdout, re.M)}


def _read(environ: Mapping[str, str]) -> dict[str, str]:
    entries = []
    for file in _files(environ):
        parser = configparser.RawConfigParser()
        parser.read(file)
        entries += [(section, name, value) for section in parser.sections() for name, value in parser.items(section)]
    entries += [(":env:", name[4:], value) for name, value in environ.items() if name.startswith("PIP_")]
    return {f"{section}.{name.lower().replace('_', '-').removeprefix('--')}": value for section, name, value in entries}


def _files(environ: Mapping[str, str]) -> list[str]:
    """Each overrides those before it."""
    named, home = environ.get("PIP_CONFIG_FILE", ""), environ.get("HOME") or os.path.expanduser("~")
    if named == os.devnull:
        return []
    shared = (environ.get("XDG_CONFIG_DIRS", "").strip() or "/etc/xdg").split(os.pathsep)
    users = [f"{home}/.pip", os.path.join(environ.get("XDG_CONFIG_HOME", "").strip() or f"{home}/.config", "pip")]
    folders = [*(f"{folder}/pip" for folder in shared), "/etc", *([] if os.path.exists(named) else users), sys.prefix]
    return [*(f"{folder}/pip.conf" for folder in folders), named]
