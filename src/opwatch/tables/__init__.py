"""Side-by-side tables: `opwatch.versus` and the commands `versus` and `sweep` all fill theirs with engine.py."""
