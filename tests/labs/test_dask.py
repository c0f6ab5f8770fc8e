"""`--scheduler`, on a real Dask cluster on loopback whose workers have folders of their own."""

import contextlib
import json
import os
import socket
import subprocess

import pytest
from chainer_repository import BIN
from distributed import Client
from faulty_cuda import with_listed_gpu
from kill_targets import survivors
from support import RELU, SLEEPY_RELU, wait_for

from opwatch.system.hardware import Hardware

pytestmark = pytest.mark.real

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
FACTOR = ("--factor", "1.5")
COMPARE = ("compare", "HEAD^", "HEAD", "--bench", r"\.(Relu|Tanh|Sigmoid)\.time_forward.*cpu")
VERDICTS = {"relu": "slower", "tanh": "broken", "sigmoid": "same"}
# On the doomed worker, any case stops at its first call.
GATE = """
import os, time
if "GATE" in os.environ:
    def relu(x):
        open(os.environ["GATE"], "w").close()
        time.sleep(600)
    tanh = sigmoid = relu
"""


@contextlib.contextmanager
def cluster_in(folder, **variables_by_worker):
    """Yields its address, and its workers by name. Each worker builds in the folder NAME/own."""
    file = folder / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def start(name, *arguments, **variables):
            (folder / name).mkdir(exist_ok=True)
            process = subprocess.Popen(
                [BIN / "dask", *arguments, "--scheduler-file", file, *LOOPBACK],
                cwd=folder / name,
                env={**os.environ, "OPWATCH_WORKER_DIR": "own", "TMPDIR": str(folder / name), **variables},
                stderr=stack.enter_context((folder / name / "log").open("w")),
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "scheduler", "--port", "0")
        workers = {
            name: start(name, "worker", "--no-nanny", "--nthreads", "4", **variables)
            for name, variables in variables_by_worker.items()
        }
        wait_for(file, scheduler)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(len(workers), timeout=120)
            address = client.scheduler.address
        yield address, workers


@pytest.fixture
def cluster(tmp_path):
    doomed = {"GATE": str(tmp_path / "gate")}
    # Dask's own monitor would ask the stand-in for more than it has.
    gpu = {**with_listed_gpu(tmp_path / "driver"), "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": "False"}
    with cluster_in(tmp_path, sound={}, doomed=doomed, gpu=gpu) as started:
        yield started


def verdicts(report):
    return {case["operator"]: case["verdict"] for case in report["cases"]}


def slow_relu_down_and_break_tanh(repository):
    repository.append(RELU, SLEEPY_RELU)
    repository.replace("chainer/functions/activation/tanh.py", "numpy.tanh(", "numpy.sinh(")
    return repository.commit("Slow relu down and break tanh")


def test_a_worker_builds_the_commits_that_it_is_sent_and_gives_their_verdicts(workspace, repository, env_dir, tmp_path):
    head = slow_relu_down_and_break_tanh(repository)
    workspace.configure(repo=repository.folder, env_dir=tmp_path / "client")
    # The worker borrows the environment that other tests have made.
    (tmp_path / "worker/own").mkdir(parents=True)
    (tmp_path / "worker/own/env").symlink_to(env_dir)
    with cluster_in(tmp_path, worker={}) as (address, _):
        # The factor is far above the noise of a busy machine, and far below the planted slowdown.
        report = workspace.report(*COMPARE, "--factor", "4", "--scheduler", address, expect=3)
    assert verdicts(report) == VERDICTS
    assert list(env_dir.glob(f"builds/*{head[:10]}*"))
    assert not (tmp_path / "client/builds").exists()


@pytest.mark.slow
def test_a_lost_worker_changes_no_verdict_and_other_hardware_is_never_used(workspace, repository, cluster, tmp_path):
    address, workers = cluster
    repository.append("chainer/functions/__init__.py", GATE)
    repository.commit("Add the gate")
    head = slow_relu_down_and_break_tanh(repository)
    workspace.configure(repo=repository.folder)

    with workspace.start("opwatch", *COMPARE, *FACTOR, "--scheduler", address, "--json", "cluster.json") as process:
        wait_for(tmp_path / "gate", process)
        workers["doomed"].kill()
        output = process.communicate()[0]
    assert process.returncode == 3, output
    on_cluster = verdicts(json.loads((workspace.folder / "cluster.json").read_text()))
    assert on_cluster == verdicts(workspace.report(*COMPARE, *FACTOR, expect=3))
    assert on_cluster == VERDICTS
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
