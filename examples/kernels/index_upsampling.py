"""Chainer's index upsampling, in the releases before and after the pull request that made it fast.

Two releases can't share a process, so this one uses `opwatch.compare`, on the catalogue's operator. Run it in a
checkout of opwatch, or in a project from `opwatch init`. With --small it takes a small size.
"""

import sys

import opwatch

size = "4x32x16x16" if "--small" in sys.argv else "16x64x32x32"
report = opwatch.compare(
    "2.0.2", "2.1.0", op="upsampling_2d", bench=size, tier="full", metric="time", device="cpu", factor=1.1
)
for case in report.cases:
    print(f"{case.pass_}: {case.verdict}, {case.base_value:.2g} s before and {case.head_value:.2g} s after")
