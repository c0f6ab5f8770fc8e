"""One real reading of a file shows, however the build's Python has handled that file in order to package it."""

import os
import sys

import pytest

from opwatch.builds.source.backend import Tools
from opwatch.builds.source.build_log import BuildLog
from opwatch.builds.source.note_copies import CHECKOUT_VARIABLE
from opwatch.builds.source.reads import Reads

PACKAGING = {
    "copying": "shutil.copyfile(f'torch/{name}', f'../torch/{name}')",
    "searching for folders": "with contextlib.suppress(NotADirectoryError): os.listdir(f'torch/{name}')",
}


@pytest.mark.parametrize("packaging", PACKAGING)
def test_packaging_hides_no_reading_and_counts_as_none(tmp_path, packaging):
    checkout, packager = tmp_path / "checkout", tmp_path / "packager.py"
    for folder in (checkout / ".git", checkout / "torch", tmp_path / "torch"):
        folder.mkdir(parents=True)
    for name in ("read.py", "shipped.py"):
        (checkout / "torch" / name).touch()
    packager.write_text(f"import contextlib, os, shutil\nfor name in os.listdir('torch'):\n  {PACKAGING[packaging]}")
    log, environ = BuildLog(tmp_path / "log", "abc", None), {**os.environ, CHECKOUT_VARIABLE: str(checkout)}
    tools = Tools(tmp_path / "tools", sys.executable, log, environ)
    tools.provide([])
    with Reads(checkout, checkout, ["torch"]) as reads:
        log.run("packaging", [tools.python, str(packager)], checkout, environ)
        (checkout / "torch/read.py").read_bytes()
    assert reads.found() == {"torch/read.py"}
