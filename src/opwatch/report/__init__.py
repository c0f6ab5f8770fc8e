"""Turns results into text and files: terminal tables, Markdown, JSON, HTML, exports and the site."""
