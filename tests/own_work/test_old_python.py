"""Someone who has upgraded may still have the old side on Python 3.8."""

import os
import subprocess
from pathlib import Path

import pytest

from opwatch.contract import CATALOGUE

PYENV = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
PYTHON = next(PYENV.glob("versions/3.8.*/bin/python"), None)
IMPORT_ALL = """
import importlib, pkgutil, sys, types
sys.modules["catalogue"] = types.ModuleType("catalogue")
sys.modules["catalogue"].__path__ = [sys.argv[1]]
for folder in ("_work", "_contract"):
    for module in pkgutil.walk_packages([f"{sys.argv[1]}/{folder}"], f"catalogue.{folder}."):
        print(importlib.import_module(module.name).__name__)
sys.modules["numpy"] = types.ModuleType("numpy")
for module in ("torch_device", "cupy_device"):
    importlib.import_module(f"catalogue._gpu.{module}")
"""


@pytest.mark.skipif(PYTHON is None, reason="needs Python 3.8 from pyenv")
def test_what_runs_own_work_imports_on_python_3_8():
    done = subprocess.run([PYTHON, "-c", IMPORT_ALL, CATALOGUE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "catalogue._work.files.overlay" in done.stdout.split()
