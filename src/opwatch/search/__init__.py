"""Searching a history: `track`, `bisect` and `hunt` find the revisions at which cases changed.

The modules here turn revisions into comparisons in a lab. Those in positions/ decide what to compare next.
"""
