"""Packages such as torchvision beside a framework's commits. Each wheel is compiled for one build of the framework.

No wheel is made for a commit, so none is chosen for the user. One that they name is held beside every commit.
"""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from pathlib import Path

from asv import util
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...project.frameworks import Framework
from ...system.console import say
from ...system.errors import BuildError, OpwatchError
from ...system.text import one_line
from ..contents import Installed, installed_at
from ..source.commands import Commands
from .site_packages import versions_required


class HeldCompanions:
    """Use it once the virtualenv is there."""

    def __init__(
        self,
        framework: Framework,
        virtualenv: Path,
        python: str,
        commands: Commands,
        extras: Sequence[Requirement],
        in_matrix: Collection[str],
    ) -> None:
        self._framework, self._virtualenv, self._python, self._commands = framework, virtualenv, python, commands
        self._named = {canonicalize_name(one.name) for one in extras if one.url or "==" in str(one.specifier)}
        self._in_matrix = {canonicalize_name(name.removeprefix("pip+")) for name in in_matrix}
        self._say_once, self._why_unfit = cache(say), cache(self._import_beside)

    def require_named(self) -> None:
        """The newest, which a resolver takes, would fail only after the builds."""
        framework = self._framework.name
        if unnamed := [one.name for one in self._held if one.name not in self._named]:
            raise OpwatchError(
                f"The code needs {' and '.join(unnamed)}, whose wheels are each compiled for one build of {framework}, "
                f"and not for its commits. Time code that needs only {framework}, or hold the wheel that was made "
                f"nearest to these commits: {' '.join(f'--with {name}==VERSION' for name in unnamed)}"
            )
        for one in self._held:
            self._say_once(
                f"Holding {one.name} {one.version} beside every commit. It was compiled for another build of "
                f"{framework}, and a commit beside which it can't be imported counts as one that does not build."
            )

    def mention_absent(self) -> None:
        for name in set(self._framework.companion_names) - self._installed.keys():
            self._say_once(f"{name} is not installed beside commits, so any case that needs it will be skipped.")

    def require_to_import(self, site: Path) -> None:
        """Otherwise a search would report that the commit breaks the user's code."""
        if reason := self._why_unfit(site):
            raise BuildError(reason)

    def _import_beside(self, site: Path) -> str | None:
        for one in self._held:
            # A wheel may ship stray folders beside its package.
            modules = one.modules & {one.name.replace("-", "_")} or one.modules
            code = f"import {', '.join([self._framework.name, *sorted(modules)])}"
            try:
                self._commands.run(["python", "-c", code], {}, layers=[site], cwd=str(site))
            except util.ProcessError as error:
                cause = one_line(error.stderr.strip().rpartition("\n")[2]) or f"exit code {error.retcode}"
                return f"{one.name} {one.version} can't be imported beside it: {cause}"
        return None

    @cached_property
    def _installed(self) -> dict[str, Installed]:
        return installed_at(self._virtualenv.glob("lib/python*/site-packages"))

    @cached_property
    def _held(self) -> list[Installed]:
        """What the config's `matrix` brings is the user's own choice, and only some cases may need it."""
        others = (one for name, one in sorted(self._installed.items()) if name not in self._in_matrix)
        return [one for one in others if one.name in self._framework.companion_names or self._is_compiled_for_one(one)]

    def _is_compiled_for_one(self, package: Installed) -> bool:
        required = versions_required(self._framework.distribution, package.distribution.requires or (), self._python)
        return "==" in str(required) and any(file.endswith(".so") for file in package.files)
