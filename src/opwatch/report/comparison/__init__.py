"""The report of a comparison, and its three forms for people: terminal text, Markdown and HTML."""
