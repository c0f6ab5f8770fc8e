"""Reads compiled libraries: their functions, their source lines, and how two builds of one differ."""
