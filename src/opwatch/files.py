"""Files are replaced whole or not at all, and one that is damaged is kept."""

import json
import os
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from .console import one_line, say
from .errors import OpwatchError

MAX_STORED_MB = 256
# For a file that people write. Its parser, which allows comments, is slow.
MAX_EDITED_MB = 1
PARTIAL_FILES = ".*.partial"


class Damaged(OpwatchError):
    def __init__(self, path: Path, cause: object) -> None:
        if isinstance(cause, ValidationError):
            problem = cause.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc'])) or 'its content'}: {problem['msg']}"
        super().__init__(f"{path} is damaged ({one_line(str(cause))}).")
        self.path = path

    def set_aside(self) -> str:
        """Under a name that nothing reads. Returns what to tell the user."""
        names = (self.path.with_name(f"{self.path.name}.damaged{number or ''}") for number in count())
        kept = self.path.rename(next(name for name in names if not name.exists()))
        return f"{self} It is set aside as {kept.name}."


def require_size(path: Path, megabytes: int = MAX_STORED_MB) -> None:
    if path.stat().st_size > megabytes * 10**6:
        raise OpwatchError(f"{path} is larger than the limit of {megabytes} MB.")


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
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


def read_json(path: Path) -> Any:
    require_size(path)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Damaged(path, error) from error


def require_shape(path: Path, data: Any, shape: type[BaseModel]) -> None:
    try:
        shape.model_validate(data, strict=True)
    except ValidationError as error:
        raise Damaged(path, error) from error


class _Versioned(BaseModel):
    format: int


def write_versioned(path: Path, version: int, data: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **data}, indent=1))


def load_versioned(path: Path, version: int, shape: type[BaseModel]) -> dict[str, Any]:
    """One of our own files, or nothing where it does not exist yet."""
    if not path.exists():
        return {}
    data = read_json(path)
    require_shape(path, data, _Versioned)
    if data["format"] > version:
        raise OpwatchError(f"{path} has format {data['format']}, from a newer opwatch. Upgrade to read it.")
    require_shape(path, data, shape)
    return dict(data)


def read_versioned(path: Path, version: int, shape: type[BaseModel] = _Versioned) -> dict[str, Any]:
    """The same, but a damaged file is set aside and reads as nothing."""
    try:
        return load_versioned(path, version, shape)
    except Damaged as damage:
        say(damage.set_aside())
        return {}
