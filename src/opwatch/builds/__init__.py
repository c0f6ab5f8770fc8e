"""Turns a revision into an installed framework."""
