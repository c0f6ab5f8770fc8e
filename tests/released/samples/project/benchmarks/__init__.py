"""opwatch's catalogue, and any operators or asv benchmarks in files beside this one."""

import os
from importlib import import_module

# opwatch's plugin sets the variable, so this project follows whichever opwatch is installed.
__path__.append(os.environ["OPWATCH_CATALOGUE"])
import_module("._frameworks", __name__).preload()
