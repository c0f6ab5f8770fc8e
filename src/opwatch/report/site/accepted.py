"""The project's list of regressions that it has decided to keep."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import json5
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from ...builds.histories.protocol import History
from ...model.base import Record
from ...model.case import Case
from ...model.selection import Selection
from ...project.config_files import accepted_files
from ...project.frameworks import FRAMEWORKS
from ...project.project import Project
from ...system.console import say
from ...system.errors import OpwatchError
from ...system.files import MAX_EDITED_MB, require_size
from ...system.text import did_you_mean


class Accepted(Record):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    commit: str = Field(min_length=1)
    reason: str
    # Read as a value of --bench is.
    bench: str = ""
    # The history that it belongs to. Without one, it applies to each history that has the commit.
    history: str | None = None

    @field_validator("reason")
    @classmethod
    def _say_if_missing(cls, reason: str) -> str:
        return reason or "no reason was given"


def accepted_reasons(entries: Sequence[Accepted], cases: Sequence[Case]) -> dict[tuple[str, str], str]:
    """By commit and case name, from the first entry that covers them. Pass the whole suite, measured or not."""
    reasons: dict[tuple[str, str], str] = {}
    for entry in entries:
        selection = Selection((entry.bench,), tier=None)
        for warning in selection.warnings(cases) if cases else ():
            say(f"In the list of accepted regressions: {warning.replace('--bench', 'bench')}")
        for case in selection.in_any_tier(cases):
            reasons.setdefault((entry.commit, case.name), entry.reason)
    return reasons


def read_accepted(project: Project, history: History) -> list[Accepted]:
    """The entries of this history, in which `commit` is a full hash."""
    own, others = [], _other_histories(project)
    for path in accepted_files(project):
        for entry in _entries_in(path):
            named = (entry.history or project.history_name).lower()
            if named == project.history_name.lower():
                try:
                    own.append(entry.model_copy(update={"commit": history.resolve(entry.commit)}))
                except OpwatchError as error:
                    advice = "" if entry.history else ' If it belongs to another history, give it a "history".'
                    say(f"Warning: {path}: an entry is left out. {error}{advice}")
            elif named not in others:
                say(
                    f"Warning: {path}: an entry is left out. No history is named '{entry.history}'. "
                    f"This one is '{project.history_name}'."
                )
    return own


def _other_histories(project: Project) -> set[str]:
    """In lower case. Another framework's results may be on another machine."""
    stored = (folder.name for folder in project.results_root.glob("*/")) if project.framework else ()
    frameworks = (name for name in FRAMEWORKS if project.framework and name != project.framework.name)
    return {name.lower() for name in (*stored, *frameworks)}


def _entries_in(path: Path) -> list[Accepted]:
    if not path.exists():
        return []
    require_size(path, MAX_EDITED_MB)
    try:
        # The site gives single entries to paste, so the list's brackets may be missing, or close before them.
        text = path.read_text("utf-8-sig")
        written = json5.loads("[" + re.sub(r"\](?=\s*\n\s*\{)", "],", text) + "\n]")
        written = [entry for one in written for entry in (one if isinstance(one, list) else [one])]
        # The round trip through JSON joins an escaped emoji, which json5 leaves as two surrogates.
        entries = TypeAdapter(list[Accepted]).validate_json(json.dumps(written))
        for entry in entries:
            re.compile(entry.bench)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise OpwatchError(f"{path}: {_describe(problem)}") from error
    except (ValueError, RecursionError, re.error, OpwatchError) as error:
        reason = re.sub(r"^<string>:(\d+)", r"line \1:", str(error))
        raise OpwatchError(f"{path}: {reason}") from error
    return entries


def _describe(problem: Mapping[str, Any]) -> str:
    if len(problem["loc"]) < 2:
        return 'it must hold a list such as [{"commit": "4.0.0", "bench": "rsqrt", "reason": "..."}].'
    number, key = problem["loc"][:2]
    hint = did_you_mean(key, Accepted.model_fields) if problem["type"] == "extra_forbidden" else ""
    return f"entry {number + 1}, '{key}': {problem['msg']}.{hint}"
