import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from chainer_repository import BIN
from distributed import Client
from support import wait_for
from test_dask import LOOPBACK


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A Dask scheduler on loopback, with one worker."""
    folder = tmp_path_factory.mktemp("cluster")
    file, environ = folder / "scheduler.json", {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    with contextlib.ExitStack() as stack:
        for arguments in (("worker", "--no-nanny", "--local-directory", folder), ("scheduler", "--port", "0")):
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
