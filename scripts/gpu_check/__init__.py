"""The parts of `make gpu-check`. This file is imported before their dependencies are unpacked."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WHEELS, WORK = ROOT / "gpu-wheels", ROOT / "gpu-check"
