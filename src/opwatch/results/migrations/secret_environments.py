"""Renames the results that earlier releases, or asv alone, stored under a secret from the config's `matrix`."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from asv.results import get_filename
from asv.util import sanitize_filename

from ...system.console import say
from ...system.credentials import hide, masked, remember_secrets, remember_variables
from ...system.files import write_atomically
from ...system.secret_patterns import is_secret, secrets_in
from ..machines import machine_folders

# A commit or a kind of history file, the environment, and the suffix. Then the mark of a file that was set aside.
_FILE_NAME = re.compile(r"([^-]+)-(.+?)(\.json|\.opwatch)(\.damaged\d*)?")
# Tells apart the series whose names differed only in a secret.
_NUMBER_VARIABLE = "series"


@dataclass(frozen=True)
class _Environment:
    """One that has a secret, on one machine."""

    name: str
    # What the name has in place of each part that holds a secret.
    public_parts: Mapping[str, str]
    files: list[Path]

    def public_name(self, number: int) -> str:
        name = self.name
        for part, public in self.public_parts.items():
            name = name.replace(part, public)
        return name + f"-{_NUMBER_VARIABLE}{number}" * (number > 1)

    def path_for(self, path: Path, number: int) -> Path:
        parts = _FILE_NAME.fullmatch(path.name)
        assert parts is not None
        ending = Path(get_filename("", "", self.public_name(number))).stem
        return path.with_name(f"{parts[1]}{ending}{parts[3]}{parts[4] or ''}")

    def content_for(self, path: Path, number: int) -> bytes:
        name = self.public_name(number)
        if path.suffix == ".json" and (stored := _read(path)):
            variables = {key: _public(value) for key, value in _plain_variables(stored).items()}
            stored |= {
                "env_name": name,
                "env_vars": variables | ({_NUMBER_VARIABLE: str(number)} if number > 1 else {}),
            }
            for key in ("params", "requirements"):
                stored[key] = {_public(one): _public(value) for one, value in stored.get(key, {}).items()}
            return json.dumps(stored).encode()
        text = path.read_bytes().decode(errors="surrogateescape")
        return masked(text.replace(json.dumps(self.name), json.dumps(name))).encode(errors="surrogateescape")


def public_names(results_dir: Path) -> dict[tuple[str, str], str]:
    """For a command that only reads. By machine and stored name: the name that an environment is about to get."""
    return {
        (machine.name, environment.name): environment.public_name(number)
        for machine in machine_folders(results_dir)
        for environment, number in _numbered(machine)
    }


def has_secret_environments(results_root: Path) -> bool:
    return any(any(_with_secrets(machine)) for machine in _machines_under(results_root))


def rename_secret_environments(results_root: Path, html_root: Path, env_dir: Path) -> None:
    """The project must be locked. If this is killed, the next run finishes it."""
    # These can be made again.
    for record in [*env_dir.glob("*/asv-env-info.json"), *env_dir.glob("side-*/*/asv-env-info.json")]:
        if (made := _read(record)) and _public_parts(made.get("requirements", {}), made.get("build_env_vars", {})):
            shutil.rmtree(record.parent)
    if not (found := [one for machine in _machines_under(results_root) for one in _numbered(machine)]):
        return
    # The sites go first, since only the results show what to look for.
    sites = [path.parent for path in (*html_root.glob("index.json"), *html_root.glob("*/index.json"))]
    removed = [site for site in sites if (site / "index.html").exists() and _shows(site, [one for one, _ in found])]
    for site in removed:
        shutil.rmtree(site, ignore_errors=True)
    for environment, number in found:
        for path in environment.files:
            write_atomically(environment.path_for(path, number), environment.content_for(path, number))
    for path in sorted((path for one, _ in found for path in one.files), key=lambda path: path.suffix == ".json"):
        path.unlink()
    names = ", ".join(sorted({environment.public_name(number) for environment, number in found}))
    say(
        f"An earlier run stored a secret from the config's `matrix`. Every result is kept, now under {names}."
        + " The site that showed it is removed until the next `asv publish`." * bool(removed)
        + " The secret should be replaced: published sites, reports, logs and old commits may still hold it."
    )


def _machines_under(results_root: Path) -> Iterator[Path]:
    for history in (results_root, *sorted(results_root.glob("*"))):
        yield from machine_folders(history)


def _with_secrets(machine: Path) -> Iterator[_Environment]:
    """It reads one file of each environment, and makes the secrets in that known to this run."""
    by_ending = defaultdict(list)
    for path in sorted(machine.iterdir()):
        if parts := _FILE_NAME.fullmatch(path.name):
            by_ending[parts[2]].append(path)
    for files in by_ending.values():
        stored = next(filter(None, (_read(path) for path in files if path.suffix == ".json")), {})
        if public_parts := _public_parts(stored.get("params", {}), stored.get("env_vars", {})):
            yield _Environment(str(stored.get("env_name")), public_parts, files)


def _numbered(machine: Path) -> Iterator[tuple[_Environment, int]]:
    """The newest gets the plain name, so that its series continue. No file ever takes the place of another."""
    planned: dict[Path, tuple[_Environment, Path]] = {}

    def fits(environment: _Environment, path: Path, number: int) -> bool:
        if (new := environment.path_for(path, number)) in planned:
            other, its_path = planned[new]
            return other.content_for(its_path, number) == environment.content_for(path, number)
        return not new.exists() or new.read_bytes() == environment.content_for(path, number)

    for one in sorted(_with_secrets(machine), key=lambda one: -max(path.stat().st_mtime for path in one.files)):
        number = next(number for number in count(1) if all(fits(one, path, number) for path in one.files))
        planned |= {one.path_for(path, number): (one, path) for path in one.files}
        yield one, number


def _public_parts(requirements: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, str]:
    """asv joins each key with its value, and those with dashes."""
    parts = {}
    for table in (requirements, variables):
        for key, value in ((key, str(value or "")) for key, value in table.items()):
            if table is variables and is_secret(key, value):
                remember_variables({key: value})
                parts[f"-{key}{value}"] = ""
            elif (public := f"-{_public(key)}{_public(value)}") != f"-{key}{value}":
                remember_secrets([key, value])
                parts[f"-{key}{value}"] = public
    return {sanitize_filename(part): sanitize_filename(public) for part, public in parts.items()}


def _plain_variables(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.get("env_vars", {}).items() if not is_secret(key, str(value))}


def _public(value: Any) -> Any:
    return hide(value) if isinstance(value, str) and any(secrets_in(value)) else value


def _shows(site: Path, environments: list[_Environment]) -> bool:
    """Our pages have an environment's name, also those of another history. asv's index has its values."""
    names = [json.dumps(environment.name).encode() for environment in environments]
    index = (site / "index.json").read_text("utf-8", "replace")
    return masked(index) != index or any(
        name in path.read_bytes() for path in site.glob("opwatch/**/*.json") for name in names
    )


def _read(path: Path) -> dict[str, Any]:
    """Empty if it is damaged, which the command's own reading reports."""
    with suppress(ValueError, RecursionError):
        stored = json.loads(path.read_bytes())
        tables = ("params", "requirements", "env_vars", "build_env_vars")
        if isinstance(stored, dict) and all(isinstance(stored.get(key, {}), dict) for key in tables):
            return stored
    return {}
