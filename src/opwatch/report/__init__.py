"""Turns results and verdicts into text and files."""
