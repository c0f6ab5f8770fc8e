"""One line of `opwatch doctor`."""

from ..contract.text_enum import TextEnum
from .base import Record


class Health(TextEnum):
    OK = "ok"
    WARNING = "warning"
    # It would stop a run.
    PROBLEM = "problem"


class Diagnosis(Record):
    topic: str
    status: Health
    finding: str
    advice: str | None = None


def ok(topic: str, finding: str) -> Diagnosis:
    return Diagnosis(topic=topic, status=Health.OK, finding=finding)


def warning(topic: str, finding: str, advice: str) -> Diagnosis:
    return Diagnosis(topic=topic, status=Health.WARNING, finding=finding, advice=advice)


def problem(topic: str, finding: str, advice: str) -> Diagnosis:
    return Diagnosis(topic=topic, status=Health.PROBLEM, finding=finding, advice=advice)
