"""Takes back the environment variables that Dask's nanny sets for its own sake.

They limit threads, fix the hash seed and make malloc return freed memory at once. Each changes a benchmark's time.
"""

import multiprocessing
import os
from contextlib import suppress

import dask.config
import psutil

# The nanny has this in its code, and not in its config. It replaces even a seed that the user has set.
_HASH_SEED = {"PYTHONHASHSEED": "6640"}


def users_environ() -> dict[str, str]:
    """In a Dask worker's process: its variables, less those that the user has not asked for."""
    environ = dict(os.environ)
    if (nanny := multiprocessing.parent_process()) is None:
        return environ
    # The nanny changes its own variables too, but the system still has those that it was started with.
    at_start = {}
    with suppress(psutil.Error):
        at_start = psutil.Process(nanny.pid).environ()
    configured = dask.config.get("distributed.nanny.environ")
    for name, value in (_defaults() | _HASH_SEED).items():
        if environ.get(name) == str(value) and configured.get(name) is None:
            del environ[name]
            if name in at_start:
                environ[name] = at_start[name]
    return environ


def _defaults() -> dict[str, object]:
    """As Dask ships them. Another value in its config is the user's."""
    shipped = dask.config.merge(*dask.config.defaults)
    return dict(dask.config.get("distributed.nanny.pre-spawn-environ", config=shipped))
