"""Runs inside the environment under test. It may use only the standard library and asv_runner, on Python 3.8 or later.

A worker is a parent process, which imports the benchmarks, and a child that it forks to run them. The child takes over
the pipes until it is told to quit or meets an error, and the parent then reports how it exited. On a system without
fork, the parent runs the cases itself.

Each request is one line of JSON, and gets one line in reply. measure/messages.py has the replies.
"""
