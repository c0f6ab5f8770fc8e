"""What a result rests on besides its benchmark's version: the correctness check, and the way of building."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from ..contract.text_enum import TextEnum
from ..model.base import Record
from ..system.files import FileFormat

CHECK_DIGEST_LENGTH = 16
# The settings of builds from source, by the digest that a provenance names.
BuildSettings = dict[str, dict[str, str]]


class Provenance(Record):
    """The digests of the check that a result passed, and of the way its revision was built. Files say `basis`."""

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


class StoredStandard(Record):
    # The build method of the latest run.
    build: str
    # These stand in for the provenance of results that have none.
    assumed_build: str | None = None
    assumed_checks: dict[str, str] = Field(default_factory=dict)
    build_settings: BuildSettings = Field(default_factory=dict, exclude_if=lambda settings: not settings)


STANDARD_FORMAT = FileFormat(StoredStandard, version=1)


@dataclass(frozen=True)
class Standard:
    """What the results of one machine and environment must rest on to be current. By default, all are."""

    # By benchmark name.
    checks: Mapping[str, str] = field(default_factory=dict)
    stored: StoredStandard | None = None

    @classmethod
    def read(cls, path: Path, checks: Mapping[str, str]) -> "Standard":
        """As the latest run left it."""
        return cls(checks, STANDARD_FORMAT.read_or_leave_out(path))

    @property
    def build_settings(self) -> BuildSettings:
        return self.stored.build_settings if self.stored else {}

    @property
    def build(self) -> str | None:
        return self.stored.build if self.stored else None

    def provenance(self, case_name: str) -> Provenance | None:
        """What a result that is measured now rests on."""
        return Provenance(check=self.check_of(case_name), build=self.stored.build) if self.stored else None

    def staleness(self, case_name: str, provenance: Provenance | None) -> Staleness | None:
        if self.stored is None:
            return None
        check = provenance.check if provenance else self.stored.assumed_checks.get(benchmark_of(case_name))
        return self.staleness_of(case_name, check, self.build_of(provenance))

    def staleness_of(self, case_name: str, check: str | None, build: str | None) -> Staleness | None:
        """A check or a build that is not known is taken to be the current one."""
        if self.stored is None:
            return None
        if build not in (None, self.stored.build):
            return Staleness.BUILD
        current = self.check_of(case_name)
        return Staleness.CHECK if current and check not in (None, current) else None

    def build_of(self, provenance: Provenance | None) -> str | None:
        return provenance.build if provenance else self.stored.assumed_build if self.stored else None

    def check_of(self, case_name: str) -> str:
        return self.checks.get(benchmark_of(case_name), "")[:CHECK_DIGEST_LENGTH]


NO_STANDARD = Standard()


def benchmark_of(case_name: str) -> str:
    return case_name.partition("(")[0]
