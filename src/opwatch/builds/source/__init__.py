"""Builds commits from source."""
