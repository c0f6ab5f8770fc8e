"""What a new project needs to know to track a library on top of a fixed framework."""

import keyword
import re
import sys
from dataclasses import dataclass

from .frameworks import FRAMEWORKS, Framework

_EXAMPLE = '''\
"""Benchmarks of {package}. Only the operators that are declared in this folder are tracked.

To put a kernel beside one of the catalogue's operators, subclass that operator and give your implementation. It gets
the same inputs and the same check. `opwatch list --framework {framework}` shows the operators.
"""

# import {package}
#
# from .roi import BINS, RoiPooling2D
#
#
# class Mine(RoiPooling2D):
#     {framework} = lambda {api}, x, rois: {package}.roi_pool(x, rois, BINS)
'''


@dataclass(frozen=True)
class Library:
    # The name that it is imported by.
    package: str
    framework_version: str

    def example(self, framework: Framework) -> str:
        api = "F" if framework.name == "chainer" else framework.name
        return _EXAMPLE.format(package=self.package, framework=framework.name, api=api)


def why_not_a_library(name: str) -> str | None:
    if name in FRAMEWORKS:
        return "That is a framework. To track its own commits, leave the package out"
    if name in sys.stdlib_module_names:
        return "That is a module of Python itself"
    if not name.isidentifier() or keyword.iskeyword(name):
        guess = re.sub(r"\W", "_", name.partition(".")[0])
        hint = f", such as {guess}" if guess.isidentifier() and guess != name else ""
        return f"It must be the top-level name that the library is imported by{hint}"
    return None
