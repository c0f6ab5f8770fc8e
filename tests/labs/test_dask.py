"""`--scheduler`, on a real Dask cluster on loopback whose workers have folders of their own."""

import contextlib
import json
import os
import socket
import subprocess

import pytest
from chainer_repository import BIN
from distributed import Client
from kill_targets import survivors
from support import RELU, SLEEPY_RELU, path_with_gpu, wait_for

from opwatch.system.hardware import Hardware

pytestmark = pytest.mark.real

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
FACTOR = ("--factor", "1.5")
# On the doomed worker, any case stops at its first call.
GATE = """
import os, time
if "GATE" in os.environ:
    def relu(x):
        open(os.environ["GATE"], "w").close()
        time.sleep(600)
    tanh = sigmoid = relu
"""


@pytest.fixture
def cluster(tmp_path):
    """Its address, and its workers by name."""
    file = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def start(name, *arguments, **variables):
            (tmp_path / name).mkdir()
            process = subprocess.Popen(
                [BIN / "dask", *arguments, "--scheduler-file", file, *LOOPBACK],
                cwd=tmp_path / name,
                env={**os.environ, "OPWATCH_WORKER_DIR": "own", "TMPDIR": str(tmp_path / name), **variables},
                stderr=stack.enter_context((tmp_path / name / "log").open("w")),
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "scheduler", "--port", "0")
        kinds = {
            "sound": {},
            "doomed": {"GATE": str(tmp_path / "gate")},
            "gpu": {"PATH": path_with_gpu(tmp_path / "bin")},
        }
        workers = {name: start(name, "worker", "--no-nanny", "--nthreads", "4", **kinds[name]) for name in kinds}
        wait_for(file, scheduler)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(len(workers), timeout=120)
            address = client.scheduler.address
        yield address, workers


def verdicts(report):
    return {case["operator"]: case["verdict"] for case in report["cases"]}


@pytest.mark.slow
def test_a_lost_worker_changes_no_verdict_and_other_hardware_is_never_used(workspace, repository, cluster, tmp_path):
    address, workers = cluster
    repository.append("chainer/functions/__init__.py", GATE)
    repository.commit("Add the gate")
    repository.append(RELU, SLEEPY_RELU)
    repository.replace("chainer/functions/activation/tanh.py", "numpy.tanh(", "numpy.sinh(")
    head = repository.commit("Slow relu down and break tanh")
    workspace.configure(repo=repository.folder)
    compare = ("compare", "HEAD^", "HEAD", "--bench", r"\.(Relu|Tanh|Sigmoid)\.time_forward.*cpu", *FACTOR)

    with workspace.start("opwatch", *compare, "--scheduler", address, "--json", "cluster.json") as process:
        wait_for(tmp_path / "gate", process)
        workers["doomed"].kill()
        output = process.communicate()[0]
    assert process.returncode == 3, output
    on_cluster = verdicts(json.loads((workspace.folder / "cluster.json").read_text()))
    assert on_cluster == verdicts(workspace.report(*compare, expect=3))
    assert on_cluster == {"relu": "slower", "tanh": "broken", "sigmoid": "same"}
    assert survivors("GATE", str(tmp_path / "gate")) == []

    ours = Hardware.detect().name
    relu = ("HEAD^..HEAD", "--bench", r"\.Relu\.time_forward.*cpu", *FACTOR, "--scheduler", address)
    assert "x slower" in workspace.run("opwatch", "track", *relu, "--machine", ours)
    # With one worker of each kind left, the kind that has results goes on.
    assert [step["commit"] for step in workspace.report("hunt", *relu)["steps"]] == [head]
    assert [path.parent.name for path in workspace.result_files()] == [ours, ours]
    assert not (tmp_path / "gpu/own").exists()


def test_a_scheduler_that_is_not_there_gets_one_line(workspace):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        (line,) = workspace.run("opwatch", "compare", "2.0.2", "2.1.0", "--scheduler", address, expect=2).splitlines()
    assert line.startswith(f"Can't reach a Dask scheduler at {address}")
