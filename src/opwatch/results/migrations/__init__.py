"""Converts what earlier releases stored. A command that only reads converts in memory, and changes no file."""
