"""What a result rests on besides its benchmark's version: the correctness check, and the way of building."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from ..builds.build import BuildMethod
from ..model.base import Record, TextEnum
from ..system.console import say
from ..system.files import FileFormat

_DIGEST_LENGTH = 16
# The settings of builds from source, by the digest that a basis names.
BuildSettings = dict[str, dict[str, str]]
# Release 0.1.0 built commits with pip's defaults, which no recipe's digest stands for.
_EARLIER_BUILD = "pip"


class Basis(Record):
    check: str
    build: str


class Staleness(TextEnum):
    # The value is still comparable, but nothing shows that the answer passes today's check.
    CHECK = "its reference or check has changed since"
    # The value is that of another binary.
    BUILD = "the build settings have changed since"

    @property
    def advice(self) -> str:
        remedy = "brings it up to date" if self == Staleness.CHECK else "measures today's build"
        return f"{self}; `opwatch track` on this revision {remedy}"


class _StoredStandard(Record):
    # The build method of the latest run.
    build: str
    # Release 0.1.0 stored no basis. Its results are taken to rest on what the first later run found.
    assumed_build: str | None = None
    assumed_checks: dict[str, str] = Field(default_factory=dict)
    build_settings: BuildSettings = Field(default_factory=dict, exclude_if=lambda settings: not settings)


STANDARD_FORMAT = FileFormat(_StoredStandard, version=1)


@dataclass(frozen=True)
class Standard:
    """What the results of one machine and environment must rest on to be current. By default, all are."""

    # By benchmark name.
    checks: Mapping[str, str] = field(default_factory=dict)
    stored: _StoredStandard | None = None

    @classmethod
    def read(cls, path: Path, checks: Mapping[str, str]) -> "Standard":
        """As the latest run left it."""
        return cls(checks, STANDARD_FORMAT.read_or_leave_out(path))

    @classmethod
    def set(cls, path: Path, checks: Mapping[str, str], build: str, has_results: bool) -> "Standard":
        """For a run that is about to store results."""
        before = STANDARD_FORMAT.read_or_set_aside(path)
        settings = {str(build): dict(build.settings)} if isinstance(build, BuildMethod) else {}
        now = _StoredStandard(build=str(build), build_settings=settings)
        if (before.assumed_build is not None) if before else has_results:
            assumed = {name: check[:_DIGEST_LENGTH] for name, check in checks.items() if check}
            now = _StoredStandard(
                build=now.build,
                build_settings=settings,
                assumed_build=before.assumed_build if before else _EARLIER_BUILD if settings else now.build,
                assumed_checks=assumed | (before.assumed_checks if before else {}),
            )
        earlier = before.build if before else now.assumed_build
        if settings and has_results and earlier != now.build:
            old = before.build_settings.get(before.build) if before else None
            say(_settings_notice(old, settings[now.build]))
        if now != before:
            STANDARD_FORMAT.write(path, now)
        return cls(checks, now)

    @property
    def build_settings(self) -> BuildSettings:
        return self.stored.build_settings if self.stored else {}

    @property
    def build(self) -> str | None:
        return self.stored.build if self.stored else None

    def basis(self, case_name: str) -> Basis | None:
        """What a result that is measured now rests on."""
        return Basis(check=self.check_of(case_name), build=self.stored.build) if self.stored else None

    def staleness(self, case_name: str, basis: Basis | None) -> Staleness | None:
        if self.stored is None:
            return None
        check = basis.check if basis else self.stored.assumed_checks.get(benchmark_of(case_name))
        return self.staleness_of(case_name, check, self.build_of(basis))

    def staleness_of(self, case_name: str, check: str | None, build: str | None) -> Staleness | None:
        """A check or a build that is not known is taken to be the current one."""
        if self.stored is None:
            return None
        if build not in (None, self.stored.build):
            return Staleness.BUILD
        current = self.check_of(case_name)
        return Staleness.CHECK if current and check not in (None, current) else None

    def build_of(self, basis: Basis | None) -> str | None:
        return basis.build if basis else self.stored.assumed_build if self.stored else None

    def check_of(self, case_name: str) -> str:
        return self.checks.get(benchmark_of(case_name), "")[:_DIGEST_LENGTH]


NO_STANDARD = Standard()


def _settings_notice(old: Mapping[str, str] | None, new: Mapping[str, str]) -> str:
    differences = (
        [
            f"{name} was {old.get(name, 'unset')} and is {new.get(name, 'unset')}"
            for name in sorted({*old, *new})
            if old.get(name) != new.get(name)
        ]
        if old
        else []
    )
    detail = f" ({'; '.join(differences)})" if differences else ""
    return f"The build settings have changed{detail}. The series of the other settings end, and are kept."


def benchmark_of(case_name: str) -> str:
    return case_name.partition("(")[0]
