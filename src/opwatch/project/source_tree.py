"""What a library's repository says about itself: its name, its modules, and what its tests need."""

import configparser
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..system.errors import OpwatchError
from .toml import read_toml

_FOR_BENCHMARKS = re.compile(r"test(s|ing)?|bench(marks?|marking)?|codspeed|perf")


@dataclass(frozen=True)
class SourceTree:
    root: Path

    @classmethod
    def around(cls, start: Path) -> "SourceTree | None":
        """The git repository that this folder is in, if pip could install it."""
        root = next((one for one in (start, *start.parents) if os.path.exists(one / ".git")), None)
        return cls(root) if root and any((root / name).is_file() for name in ("pyproject.toml", "setup.py")) else None

    @cached_property
    def _pyproject(self) -> dict[str, Any]:
        return read_toml(path) if (path := self.root / "pyproject.toml").is_file() else {}

    def _table(self, *keys: str) -> dict[str, Any]:
        table = self._pyproject
        for key in keys:
            if not isinstance(table := table.get(key, {}), dict):
                raise OpwatchError(f"`{'.'.join(keys)}` in {self.root / 'pyproject.toml'} must be a table.")
        return table

    @cached_property
    def declared_name(self) -> str | None:
        """None if only its setup.py knows."""
        setup = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            setup.read(self.root / "setup.cfg", "utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            raise OpwatchError(f"Can't read {self.root / 'setup.cfg'}: {error}") from None
        names = self._table("project").get("name"), self._table("tool", "poetry").get("name")
        name = next(filter(None, names), None) or setup.get("metadata", "name", fallback=None)
        return canonicalize_name(str(name)) if name else None

    @property
    def name(self) -> str:
        return self.declared_name or canonicalize_name(self.root.name)

    def has_module(self, name: str) -> bool:
        places = (self.root / folder / name for folder in ("", "src", "python", "lib"))
        return canonicalize_name(name) == self.name or any((one / "__init__.py").is_file() for one in places)

    def benchmark_requirements(self) -> list[str]:
        """Those of its extras and groups with names such as `test` and `bench`."""
        poetry = self._table("tool", "poetry", "group")
        names = {*self._table("dependency-groups"), *self._table("project", "optional-dependencies"), *poetry}
        wanted = sorted(filter(_FOR_BENCHMARKS.fullmatch, names))
        lines = [line for name in wanted for line in self._requirements_of(name, ())]
        # Poetry writes versions in a syntax of its own.
        lines += [one for name in wanted for one in self._table("tool", "poetry", "group", name, "dependencies")]
        return sorted(set(lines) - {"python"})

    def _requirements_of(self, group: str, including: tuple[str, ...]) -> Iterator[str]:
        tables = self._table("dependency-groups"), self._table("project", "optional-dependencies")
        for entry in (one for table in tables for one in table.get(group, ()) if group not in including):
            try:
                needed = None if isinstance(entry, dict) else Requirement(entry)
            except (InvalidRequirement, TypeError):
                raise OpwatchError(f"{entry!r} in {self.root / 'pyproject.toml'} is not a requirement.") from None
            if needed and canonicalize_name(needed.name) != self.name:
                yield str(needed)
            else:
                for other in needed.extras if needed else [entry.get("include-group")]:
                    yield from self._requirements_of(other, (*including, group))
