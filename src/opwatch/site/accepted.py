"""The project's list of regressions that it has decided to live with."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import json5
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ..errors import OpwatchError, did_you_mean
from ..files import MAX_EDITED_MB, require_size


class Accepted(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    commit: str
    reason: str = Field(min_length=1)
    bench: str = ""

    def covers(self, commit: str, name: str, operator: str | None) -> bool:
        return commit == self.commit and (self.bench in (name, operator) or bool(re.search(self.bench, name)))


def read_accepted(path: Path, history: Any) -> list[Accepted]:
    if not path.exists():
        return []
    require_size(path, MAX_EDITED_MB)
    try:
        written = json5.loads(path.read_text("utf-8-sig").strip() or "[]")
        # By way of plain JSON, because json5 leaves an escaped emoji as two halves.
        entries = TypeAdapter(list[Accepted]).validate_json(json.dumps(written))
        for entry in entries:
            re.compile(entry.bench)
            entry.commit = history.get_hash_from_name(entry.commit)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise OpwatchError(f"{path}: {_describe(problem)}") from error
    except (ValueError, RecursionError, re.error, OpwatchError) as error:
        raise OpwatchError(f"{path}: {error}") from error
    return entries


def _describe(problem: Mapping[str, Any]) -> str:
    if len(problem["loc"]) < 2:
        return 'it must hold a list such as [{"commit": "4.0.0", "bench": "rsqrt", "reason": "..."}].'
    number, key = problem["loc"][:2]
    hint = did_you_mean(key, Accepted.model_fields) if problem["type"] == "extra_forbidden" else ""
    return f"entry {number + 1}, '{key}': {problem['msg']}.{hint}"
