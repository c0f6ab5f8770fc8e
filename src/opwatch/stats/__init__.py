"""Estimates and verdicts. Nothing here reads, writes or measures. docs/method/statistics.md explains the statistics."""
