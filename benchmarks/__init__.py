"""The operator suite. It runs inside the environment under test and needs only NumPy and that framework."""

from ._frameworks import preload

# Workers fork after this import, so that no case pays for importing the framework.
preload()
