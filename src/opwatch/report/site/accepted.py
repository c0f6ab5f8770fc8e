"""The project's list of regressions that it has decided to keep."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import json5
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from ...builds.histories.protocol import History
from ...model.base import Record
from ...model.case import Case
from ...system.errors import OpwatchError
from ...system.files import MAX_EDITED_MB, require_size
from ...system.text import did_you_mean


class Accepted(Record):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    commit: str
    reason: str = Field(min_length=1)
    # An operator, a case's name, or a regular expression that is searched in the name.
    bench: str = ""

    def covers(self, commit: str, case: Case) -> bool:
        is_named = self.bench in (case.name, case.operator)
        return commit == self.commit and (is_named or bool(re.search(self.bench, case.name)))


def read_accepted(path: Path, history: History) -> list[Accepted]:
    """In the entries that it returns, `commit` is a full hash."""
    if not path.exists():
        return []
    require_size(path, MAX_EDITED_MB)
    try:
        written = json5.loads(path.read_text("utf-8-sig").strip() or "[]")
        # The round trip through JSON joins an escaped emoji, which json5 leaves as two surrogates.
        entries = TypeAdapter(list[Accepted]).validate_json(json.dumps(written))
        for entry in entries:
            re.compile(entry.bench)
        return [entry.model_copy(update={"commit": history.resolve(entry.commit)}) for entry in entries]
    except ValidationError as error:
        problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise OpwatchError(f"{path}: {_describe(problem)}") from error
    except (ValueError, RecursionError, re.error, OpwatchError) as error:
        raise OpwatchError(f"{path}: {error}") from error


def _describe(problem: Mapping[str, Any]) -> str:
    if len(problem["loc"]) < 2:
        return 'it must hold a list such as [{"commit": "4.0.0", "bench": "rsqrt", "reason": "..."}].'
    number, key = problem["loc"][:2]
    hint = did_you_mean(key, Accepted.model_fields) if problem["type"] == "extra_forbidden" else ""
    return f"entry {number + 1}, '{key}': {problem['msg']}.{hint}"
