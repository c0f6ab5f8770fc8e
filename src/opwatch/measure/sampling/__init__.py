"""Samples a process through Python and compiled code, and ranks functions. docs/method/profiles.md explains how."""
