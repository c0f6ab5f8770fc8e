"""What each file must hold to count as sound. docs/results.md lists the files."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

MAX_SHARDS = 1000


class Outcome(BaseModel):
    name: str
    operator: str | None
    metric: str
    verdict: Literal["slower", "faster", "same", "unsure", "broken", "skipped"]
    ratio: PositiveFloat | None
    interval: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | None
    reason: str | None
    base_value: float | None
    unit: str
    version: str
    factor: PositiveFloat


class Step(BaseModel):
    kind: Literal["commit", "range", "creep"]
    after: str
    commit: str
    subject: str
    cases: Annotated[list[Outcome], Field(min_length=1)]


class Steps(BaseModel):
    steps: list[Step]


class Journal(BaseModel):
    comparisons: dict[str, dict[str, Outcome]]


class Note(BaseModel):
    status: str
    reason: str
    version: str


class Notes(BaseModel):
    context: dict[str, Any]
    cases: dict[str, Note]


class ReleaseDates(BaseModel):
    dates: dict[Annotated[str, Field(pattern=r"^[\d!.]+((a|b|rc|\.?post|\.?dev)\d+)*$")], int]


class MachineFile(BaseModel):
    version: int
    machine: str


class BenchmarkEntry(BaseModel):
    name: str
    params: list[list[str]]


class ShardMark(BaseModel):
    index: PositiveInt
    count: int = Field(ge=1, le=MAX_SHARDS)
    run: str


class ShardReceipt(ShardMark):
    history: str = Field(pattern=r"^\w[^/\\]*$")
    cases: list[str]
    exit_code: int | None


class ReportedOutcome(Outcome):
    command: str


class CompareReport(BaseModel):
    shard: ShardMark
    base: str
    head: str
    factor: PositiveFloat
    level: PositiveFloat
    seconds: float
    complaints: list[str]
    cases: list[ReportedOutcome]


class HuntReport(Steps):
    shard: ShardMark
    builds: int
    finished: bool
