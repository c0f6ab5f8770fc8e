"""`python -m files.probe METHOD FOLDER` tries a method of protection in an empty folder, and says why it fails."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from . import METHODS, Places


def main(method: str, empty_folder: str) -> None:
    folder, scratch = Path(empty_folder, "folder"), Path(empty_folder, "scratch")
    for one in (folder, scratch):
        one.mkdir()
    (folder / "file").write_text("as it was")
    real = os.open(folder / "file", os.O_RDONLY)
    files = METHODS[method](Places(str(folder), str(scratch), str(scratch), str(scratch / "downloads")))
    try:
        files.renew()
        Path(files.folder, "file").write_text("changed")
    except OSError as error:
        sys.exit(error.strerror)
    with contextlib.suppress(OSError):
        (folder / "file").write_text("changed")
    if os.read(real, 99) != b"as it was":
        sys.exit("a write got through")


if __name__ == "__main__":
    main(*sys.argv[1:])
