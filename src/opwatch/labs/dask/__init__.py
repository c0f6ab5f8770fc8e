"""Measures on a Dask cluster. Dask does the scheduling, and only `cluster`, `tasks` and `nanny` import it."""
