"""--by-operator and record, on real PyTorch, Chainer and NumPy."""

import pytest
from own_work_support import Desk
from support import RELU

pytestmark = pytest.mark.real

# The kernel itself is slow for one width, and the head computes `silu` with other operators.
PLANTED_IN_TORCH = """
import time, torch
library = torch.library.Library("aten", "IMPL")
def _tanh(x):
    time.sleep(0.004 * (x.shape[-1] == 48))
    return torch.tanh(x, out=torch.empty_like(x))
library.impl("tanh", _tanh, "CPU")
torch.nn.functional.silu = lambda x: x * x.sigmoid()
"""
TORCH_MODEL = """
import torch, torch.nn.functional as F
table, wide, narrow = torch.nn.Embedding(50000, 64), torch.nn.Linear(64, 96), torch.nn.Linear(96, 48)
tokens, labels = torch.full((64,), 31337), torch.tensor([-100, 47] * 32)
keep = torch.rand(64, 96) > 0.5
def step():
    hidden = wide(table.weight.detach()[tokens]).tanh().masked_fill(keep, 0.123456789)
    loss = F.cross_entropy(narrow(F.silu(hidden)).tanh().tanh().t().t().mul(2).add_(1), labels)
    return torch.autograd.grad(loss, wide.weight)
"""


@pytest.mark.slow
def test_pytorch_operators_are_ranked_by_added_time(tmp_path):
    desk = Desk(tmp_path / "desk", Desk.two_environments(tmp_path, "torch", PLANTED_IN_TORCH))
    desk.write("model.py", TORCH_MODEL)
    files = ["--threads", 1, "--markdown", "out.md", "--html", "out.html"]
    report = desk.compare("--script", "model.py:step", "--by-operator", "--metric", "time", *files, expect=1)
    first, *others = operators = report["operators"]
    assert (first["name"], first["shapes"], first["dtypes"]) == ("aten.tanh", [[64, 48]], ["float32"])
    assert (first["calls"], first["verdict"]) == (2, "slower")
    assert first["added_seconds"] == pytest.approx(0.008, rel=0.5)
    assert [one["added_seconds"] for one in operators] == sorted(one["added_seconds"] for one in operators)[::-1]
    assert {"aten.tanh_backward", "aten.nll_loss_backward"} <= {
        one["name"] for one in others if one["pass"] == "backward"
    }
    assert all(one["verdict"] != "skipped" for one in operators) and not report["operator_shares"]["left_out"]
    assert report["operator_shares"]["explained_share"] == pytest.approx(1, abs=0.4)
    assert "Only the base dispatches aten.silu" in desk.output and "Only the head dispatches" in desk.output
    assert all("aten.tanh, forward" in (desk.folder / name).read_text() for name in ("out.md", "out.html"))


def test_a_recorded_file_holds_no_data_and_its_cases_are_ordinary(tmp_path):
    desk = Desk(tmp_path / "desk")
    desk.write("model.py", TORCH_MODEL)
    desk.run("record", "model.py:step", "--name", "tiny")
    text = (desk.folder / "benchmarks" / "tiny.py").read_text()
    assert "31337" not in text and "123456" not in text and len(text) < 10_000
    desk.run("list", "--bench", "tiny", "--pass", "backward", "--op", "mm", "--json", "list.json")
    assert "tiny.Mm.time_backward" in (desk.folder / "list.json").read_text()
    desk.run("record", "model.py:step", "--name", "pooling", expect=2)
    desk.run("record", "model.py:step", "--name", "../up", expect=2)


def test_numpy_operators_are_seen_in_every_spelling(tmp_path):
    planted = "import time, numpy\nplain = numpy.cumsum\nnumpy.cumsum = lambda x: time.sleep(0.005) or plain(x)"
    desk = Desk(tmp_path / "desk", Desk.two_environments(tmp_path, "numpy", planted))
    desk.write(
        "work.py",
        """
        import numpy as np
        from numpy import sort
        data = {"x": np.random.rand(60, 50)}
        def step():
            x = data["x"]
            y = sort(x @ x.T, axis=0)[np.random.permutation(60)] + np.ones(60)
            y[y > 9] = 0
            y *= 2
            return np.cumsum(np.linalg.inv(y + np.eye(60)).astype("float32")), x.sum(axis=1), np.add.reduce(x[::-1])
        """,
    )
    report = desk.compare("--script", "work.py:step", "--by-operator", "--metric", "time", expect=1)
    names = [one["name"].removeprefix("numpy.") for one in report["operators"]]
    assert names[0] == "cumsum" and not report["operator_shares"]["left_out"]
    assert {"sort", "matmul", "add", "add.reduce", "multiply", "linalg.inv", "ndarray.__setitem__"} <= set(names)


@pytest.mark.slow
def test_chainer_operators_are_ranked_recorded_and_tracked(workspace, repository):
    good = repository.git("rev-parse", "HEAD")
    sleep = (
        "\nimport time\n_forward = ReLU.forward_cpu\nReLU.forward_cpu = lambda *a: time.sleep(0.003) or _forward(*a)\n"
    )
    repository.append(RELU, sleep)
    guilty = repository.commit("Slow relu")
    workspace.configure(repo=repository.folder)
    (workspace.folder / "net.py").write_text(
        "import numpy as np, chainer, chainer.functions as F, chainer.links as L\n"
        "layer, x, t = L.Linear(30, 10), np.ones((8, 30), 'f'), np.arange(8, dtype='i')\n"
        "def step():\n"
        "    layer.cleargrads()\n"
        "    F.softmax_cross_entropy(F.relu(layer(x)), t).backward()\n"
    )
    options = ["--factor", "2", "--metric", "time"]
    report = workspace.report("compare", good, "HEAD", "--script", "net.py:step", "--by-operator", *options, expect=1)
    assert [(one["name"], one["pass"]) for one in report["operators"] if one["verdict"] != "same"] == [
        ("ReLU", "forward")
    ]
    assert len(report["operators"]) == 6

    workspace.run("opwatch", "record", "net.py:step", "--name", "net")
    output = workspace.run("opwatch", "track", f"{good}..HEAD", "--bench", r"^net\.", *options)
    assert guilty[:7] in output and "net.ReLU.time_forward" in output.partition("Largest changes")[2]
    assert all(len(values) == 6 for values in workspace.stored().values())
    assert any("net.ReLU" in path.read_text() for path in (workspace.folder / "html").rglob("site.json"))
