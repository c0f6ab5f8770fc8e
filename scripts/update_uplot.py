"""Refreshes the copy of uPlot that the dashboard ships. To move to another release, change both constants."""

import argparse
import hashlib
import subprocess
import tarfile
import tempfile
from pathlib import Path

VERSION = "1.6.32"
SHA256 = "4b8a8191e425658e3ea8c8c1314b0fc679c861ee3a1af2b20c7b16ba50b5133d"
FILES = {"dist/uPlot.esm.js": "uPlot.esm.js", "dist/uPlot.min.css": "uPlot.min.css", "LICENSE": "uPlot.LICENSE"}
VENDOR = Path(__file__).resolve().parent.parent / "src/opwatch/report/site/www/vendor"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", f"uplot@{VERSION}"], cwd=folder, check=True)
        (archive,) = Path(folder).iterdir()
        if (found := hashlib.sha256(archive.read_bytes()).hexdigest()) != SHA256:
            raise SystemExit(f"The archive's SHA-256 is {found}, not the pinned {SHA256}.")
        with tarfile.open(archive) as package:
            for source, name in FILES.items():
                member = package.extractfile(f"package/{source}")
                assert member
                (VENDOR / name).write_bytes(member.read())


if __name__ == "__main__":
    main()
