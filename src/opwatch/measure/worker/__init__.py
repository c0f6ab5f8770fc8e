"""Runs inside the environment under test, on Python 3.8 or later, with only asv_runner and the contract to import.

A worker is a parent process, which imports the benchmarks, and a child that it forks to run them. The child takes over
the pipes until it is told to quit or meets an error, and the parent then reports how it exited. On a system without
fork, the parent runs the cases itself.

The contract's requests.py says what the host can ask, and what it gets back.
"""
