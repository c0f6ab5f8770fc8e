"""Digests and versions: what tells that two results belong to one series, and passed the same check."""
