"""Measuring on a Dask cluster. Dask does all the scheduling; only `connection` and `tasks` import it."""
