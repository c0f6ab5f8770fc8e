"""Verdicts and narrowing. Nothing here reads, writes or measures. docs/method.md explains the statistics."""
