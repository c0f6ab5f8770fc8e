"""A user's own script, function or statement, measured as an asv suite. benchmarks/_work/ runs it in the worker.

Since it is a suite like any other, comparing, searching and profiling need no second path for it.
"""
