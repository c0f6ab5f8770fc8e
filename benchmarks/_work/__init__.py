"""Times a user's own statement, function or script in place of the catalogue. See docs/reference/own-work.md.

These modules also serve projects that have their own benchmarks, so they need only the standard library.
"""
