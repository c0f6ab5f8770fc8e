"""Measures on a Dask cluster. Dask does the scheduling, and only `cluster` and `tasks` import it."""
