"""The benchmark suite. It runs in the environment under test, and needs only NumPy and the framework."""

from ._frameworks import preload

# Workers fork after this import, so that no case pays for importing the framework.
preload()
