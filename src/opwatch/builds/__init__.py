"""Histories, environments and the build cache: everything that turns a revision into a build."""
