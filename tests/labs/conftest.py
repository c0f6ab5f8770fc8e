import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from chainer_repository import BIN
from distributed import Client
from support import wait_for
from test_dask import LOOPBACK


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A Dask scheduler on loopback, with one worker under a nanny."""
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    environ = {name: value for name, value in os.environ.items() if not re.match(r"MALLOC_|\w+_NUM_THREADS", name)}
    environ |= {
        "PYTHONPATH": str(Path(__file__).parent),
        # The user's own choices. The nanny would set the same thread counts, and another seed.
        "OMP_NUM_THREADS": "1",
        "DASK_DISTRIBUTED__NANNY__ENVIRON": "{'MKL_NUM_THREADS': 1}",
        "PYTHONHASHSEED": "7",
    }
    with contextlib.ExitStack() as stack:
        for arguments in (("worker", "--local-directory", folder), ("scheduler", "--port", "0")):
            command = [BIN / "dask", *arguments, "--scheduler-file", file, *LOOPBACK]
            process = subprocess.Popen(
                command, cwd=folder, env=environ, stderr=stack.enter_context((folder / f"{arguments[0]}.log").open("w"))
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        wait_for(file, process)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(1, timeout=120)
            address = client.scheduler.address
        yield address
