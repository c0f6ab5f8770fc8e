"""Files are replaced whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from .errors import OpwatchError


def write_atomically(path: Path, text: str, durable: bool = True) -> None:
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8", newline="") as stream:
            stream.write(text)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OpwatchError(f"Can't write {path}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_versioned(path: Path, version: int, data: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **data}, indent=1))


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """One of our own files, or nothing where it does not exist yet."""
    if not path.exists():
        return {}
    try:
        data = json.loads(path.read_bytes())
        found = data["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise OpwatchError(f"{path} is damaged: {error}.") from error
    if found > version:
        raise OpwatchError(f"{path} has format {found}, from a newer opwatch. Upgrade to read it.")
    return dict(data)
