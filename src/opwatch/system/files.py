"""Atomic writes, and reads that report a damaged file without losing it."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from .console import say
from .errors import OpwatchError
from .text import one_line

MAX_STORED_MB = 256
# Files that people edit have a lower limit, because the parser that allows comments is slow.
MAX_EDITED_MB = 1
PARTIAL_FILES = ".*.partial"
# JSON has no line breaks inside strings, so no sound file has such a line.
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7})", re.MULTILINE)

Content = TypeVar("Content", bound=BaseModel)


class Damaged(OpwatchError):
    def __init__(self, path: Path, cause: object) -> None:
        if isinstance(cause, ValidationError):
            problem = cause.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc'])) or 'its content'}: {problem['msg']}"
        super().__init__(f"{path} is damaged ({one_line(str(cause))}).")
        self.path = path

    def set_aside(self) -> str:
        """Rename the file so that nothing reads it again. Returns a message for the user."""
        names = (self.path.with_name(f"{self.path.name}.damaged{number or ''}") for number in count())
        kept = self.path.rename(next(name for name in names if not name.exists()))
        return f"{self} It is set aside as {kept.name}."

    def left_out(self) -> str:
        """The message of a command that only reads."""
        return f"{self} It is left out. The next run that stores results in it sets it aside."


class Conflicted(OpwatchError):
    """Both versions are still in the file, so it is never set aside or overwritten."""

    def __init__(self, *paths: Path) -> None:
        others = "".join(f"\nSo does {path}." for path in paths[1:])
        super().__init__(
            f"{paths[0]} has git conflict markers, and is left as it is. Resolve the conflict: keep one side with "
            f"`git checkout --ours` or `--theirs`, and `opwatch merge` a copy of the other side's results.{others}"
        )


def has_conflict(path: Path) -> bool:
    require_size(path)
    content = path.read_bytes()
    return (b"<" * 7 in content or b">" * 7 in content) and bool(_CONFLICT_MARKER.search(content))


def require_size(path: Path, megabytes: int = MAX_STORED_MB) -> None:
    if path.stat().st_size > megabytes * 10**6:
        raise OpwatchError(f"{path} is larger than the limit of {megabytes} MB.")


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    """With `durable`, the content also survives a power failure."""
    content = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():
        # A pipe or a device can't be replaced.
        path.write_bytes(content)
        return
    partial = path.with_name(PARTIAL_FILES.replace("*", str(os.getpid())))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(content)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise OpwatchError(f"Can't write {path}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary path to fill. It replaces `folder` only if the block succeeds."""
    folder = folder.resolve()
    new, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
    try:
        yield new
        shutil.rmtree(old, ignore_errors=True)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for temporary in (new, old):
            shutil.rmtree(temporary, ignore_errors=True)


def read_json(path: Path) -> Any:
    require_size(path)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        if has_conflict(path):
            raise Conflicted(path) from None
        raise Damaged(path, error) from error


def json_in_lines(data: Any, levels: int, indent: str = "") -> str:
    """A line for each entry of the outer levels, which suits git. Indenting them all would double a file's size."""
    if not (levels and data and isinstance(data, dict | list | tuple)):
        return json.dumps(data, separators=(",", ":"))
    inner = indent + " "
    if isinstance(data, dict):
        ends, lines = "{}", [f"{json.dumps(key)}: {json_in_lines(one, levels - 1, inner)}" for key, one in data.items()]
    else:
        ends, lines = "[]", [json_in_lines(one, levels - 1, inner) for one in data]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{ends[1]}"


def parse(model: type[Content], data: Any, path: Path) -> Content:
    """Convert JSON data that was read from `path`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Damaged(path, error) from error


class _Header(BaseModel):
    format: int


@dataclass(frozen=True)
class FileFormat(Generic[Content]):
    """One kind of `.opwatch` file: JSON with a `format` number beside the fields of `model`."""

    model: type[Content]
    version: int
    # Between the model's own JSON and a shorter form.
    pack: Callable[[dict[str, Any]], dict[str, Any]] = dict
    unpack: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def read(self, path: Path) -> Content | None:
        """Returns None if the file does not exist. Raises Damaged."""
        if not path.exists():
            return None
        data = read_json(path)
        if (version := parse(_Header, data, path).format) > self.version:
            raise OpwatchError(f"{path} has format {version}, from a newer opwatch. Upgrade to read it.")
        try:
            return parse(self.model, self.unpack(data), path)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise Damaged(path, error) from error

    def read_or_leave_out(self, path: Path) -> Content | None:
        """Like `read`, but a damaged file is reported and treated as missing."""
        try:
            return self.read(path)
        except Damaged as damage:
            say(damage.left_out())
            return None

    def read_or_set_aside(self, path: Path) -> Content | None:
        """For a file that will be written. A damaged one is set aside and treated as missing."""
        try:
            return self.read(path)
        except Damaged as damage:
            say(damage.set_aside())
            return None

    def write(self, path: Path, content: Content) -> None:
        write_atomically(path, json_in_lines({"format": self.version, **self.pack(content.model_dump())}, levels=2))
