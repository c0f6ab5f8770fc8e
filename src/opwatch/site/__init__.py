"""The dashboard: stored results in, a static site out."""
