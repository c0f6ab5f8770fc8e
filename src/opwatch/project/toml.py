"""Reads TOML files."""

import sys
from pathlib import Path
from typing import Any

from ..system.errors import OpwatchError
from ..system.files import MAX_EDITED_MB, require_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_toml(path: Path, max_megabytes: int = MAX_EDITED_MB) -> dict[str, Any]:
    require_size(path, max_megabytes)
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OpwatchError(f"Can't read {path}: {error}.") from None
