"""The client takes only data from a cluster, whose workers run the code under test. The cluster is on loopback."""

import os
from functools import partial
from pathlib import PurePath

import planted_replies
import pytest
from asv.config import Config
from distributed import Client

from opwatch.contract.messages import BrokenModule, Coverage, Status
from opwatch.labs.dask.cluster import connect
from opwatch.labs.dask.job import Job
from opwatch.model.comparison import Comparison, Finding
from opwatch.model.footprint import CodeChange, CodeList
from opwatch.model.measurement import Failure, Measurement, RunContext
from opwatch.model.suite import Suite
from opwatch.model.verdict import Estimate, Side, Verdict
from opwatch.project.project import Project
from opwatch.system.errors import BuildError, OpwatchError

pytestmark = pytest.mark.real


def run_on(address, folder, action):
    (folder / "benchmarks").mkdir(exist_ok=True)
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    config = {"repo": "releases", "opwatch": {"framework": "chainer"}, "benchmark_dir": str(folder / "benchmarks")}
    with connect(address, Project(Config.from_json(config | folders)), None) as cluster:
        ((_, result),) = cluster.run({"job": Job("job", action, [], None)})
    return result


def test_a_pickle_in_place_of_a_jobs_reply_is_loaded_nowhere(address, tmp_path):
    (markers := tmp_path / "markers").mkdir()
    with pytest.raises(OpwatchError, match=r"reply of a job on .* can't be read"):
        try:
            run_on(address, tmp_path, partial(planted_replies.overwrite_reply, str(markers)))
        finally:
            assert list(markers.iterdir()) == []


@pytest.mark.parametrize("behaviour", ["return", "raise"])
def test_a_pickle_that_a_worker_sends_is_not_loaded_by_the_client(address, tmp_path, behaviour):
    with Client(address) as client:
        client.run(planted_replies.make_worker, behaviour, str(tmp_path))
    try:
        with pytest.raises(OpwatchError, match=r"A job failed on the cluster: .*leave_marker"):
            run_on(address, tmp_path, planted_replies.fail_to_build)
    finally:
        with Client(address) as client:
            client.run(planted_replies.make_worker, None, "")
        assert not (tmp_path / str(os.getpid())).exists()


def test_results_arrive_whole_and_errors_keep_their_kind(address, tmp_path):
    entry = {"name": "a.time_b", "params": [["1", "2"]], "code": "pass"}
    suite = Suite.from_asv(PurePath("suite"), [entry], [BrokenModule("c", "c.py", "no")])
    first, second = suite.cases
    findings = (
        Finding(first, first, 1.1, Verdict.SLOWER, estimate=Estimate(2.0, 1.9, float("inf")), base_values=(1.0,)),
        Finding(second, second, 1.1).failed(Side.HEAD, Failure(Status.WRONG, "off by \u00bd \udcff")),
    )
    contexts = RunContext(packages={"numpy": "2"}), RunContext()
    sent = [
        Comparison(("a", "b"), contexts, 1.1, suite, findings, code_change=CodeChange(frozenset({"f"}))),
        Measurement(first, value={"object": ["object", 0]}, profile=b"\xff"),
        {"a": CodeList(functions={"f.py": frozenset({"f"})}, names=frozenset())},
        Coverage("numpy", ("add",), ("cov",)),
    ]
    arrived = run_on(address, tmp_path, partial(planted_replies.give_back, sent))
    assert (arrived, repr(arrived[1:])) == (sent, repr(sent[1:]))
    assert arrived[0].findings[1].failed_side is Side.HEAD
    assert arrived[0].findings[1].case.benchmark is arrived[0].suite.benchmarks[0]
    assert arrived[0].suite.benchmarks[0].asv_entry == entry
    with pytest.raises(BuildError, match=r"^no compiler$"):
        run_on(address, tmp_path, planted_replies.fail_to_build)


def test_a_job_has_the_variables_that_the_user_set_and_none_of_the_nannys(address, tmp_path):
    variables = run_on(address, tmp_path, planted_replies.variables)
    tuning = {name: value for name, value in variables.items() if name.endswith(("_THREADS", "THRESHOLD_", "HASHSEED"))}
    assert tuning == {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "7"}
