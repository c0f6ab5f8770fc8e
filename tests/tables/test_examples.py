"""The examples run at a small size, the notebook in a real Jupyter kernel, and the API on the simulated device."""

import json
import os
import re
import subprocess
import sys

import nbformat
import pytest
from chainer_repository import ROOT
from nbclient import NotebookClient
from support import SIMULATED_CUDA, host_build, run_in

import opwatch

pytestmark = pytest.mark.real
EXAMPLES = ROOT / "examples" / "kernels"
# The tests run beside others, which would keep a second thread waiting.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def output_of(name, cwd=None, before="", **variables):
    code = f"{before}\nimport runpy; runpy.run_path({str(EXAMPLES / name)!r})"
    environ = {**os.environ, **ONE_THREAD, **variables}
    done = subprocess.run([sys.executable, "-c", code, "--small"], cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "rival", "rows"),
    [
        pytest.param("accelerated_library.py", "oneDNN off", 36, marks=pytest.mark.slow),
        ("bicubic_layouts.py", "channels_last", 4),
        pytest.param("pooling_layouts.py", "channels_last", 8, marks=pytest.mark.slow),
    ],
)
def test_every_row_of_an_example_has_a_ratio(name, rival, rows):
    output = output_of(name)
    assert len(re.findall(rf"{rival} +[\d.]+.s +[\d.]+ +\S+ to ", output)) == rows, output


def test_roi_pooling_runs_in_pytorch_chainer_and_a_raw_kernel(release_build):
    """CuPy is the simulated one, to which every array of NumPy belongs. So Chainer gets a run of its own."""
    build = release_build("7.8.1")
    site = subprocess.check_output([build.python, "-c", "import sys; print(*sys.path, sep='\\n')"], env=build.environ())
    before = (
        f"import sys; sys.path += {site.decode().splitlines()}; sys.modules['torchvision'] = None\n"
        "from opwatch.tables.in_process.catalogue import guest_module\n"
        "guest_module('_frameworks.chainer').Chainer.preload()"
    )
    assert len(re.findall(r"chainer +[\d.]+.s +[\d.]+ ", output := output_of("roi_pooling.py", before=before))) == 2, (
        output
    )
    output = output_of("roi_pooling.py", PYTHONPATH=SIMULATED_CUDA)
    assert re.search(r"forward +raw kernel +[\d.]+.s +[\d.]+ ", output) and "no backward pass" in output, output


@pytest.mark.slow
def test_index_upsampling_compares_two_releases(workspace):
    lines = output_of("index_upsampling.py", cwd=workspace.folder).splitlines()
    assert sorted(line.partition(",")[0] for line in lines) == ["backward: faster", "forward: faster"]


def test_the_notebook_shows_a_table_and_a_plot(monkeypatch):
    for name, value in ONE_THREAD.items():
        monkeypatch.setenv(name, value)
    notebook = NotebookClient(nbformat.read(EXAMPLES / "rms_norm.ipynb", as_version=4), timeout=300).execute()
    _, (rows_so_far, result), (frame,) = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert rows_so_far.data == {"text/plain": ""}
    assert (result.data["text/html"].count("<tr>"), result.data["text/html"].count('class="mark"')) == (10, 9)
    assert "(512, 1024)" in frame.data["text/plain"] and "NaN" not in frame.data["text/plain"]


ON_DEVICE = """
    import json, cupy, opwatch
    table = opwatch.versus(
        {"one": cupy.negative, "three": lambda x: cupy.negative(cupy.negative(cupy.negative(x)))},
        lambda: cupy.linspace(0, 1, 8), bytes=1e6, factor=1.5, quiet=True,
    )
    print(json.dumps([table.rows, str(table)]))
"""


def test_on_a_gpu_it_waits_for_the_device_and_gives_gpu_time():
    (one, three), text = run_in(host_build("cupy", SIMULATED_KERNEL_SECONDS="0.001"), ON_DEVICE)
    assert [one["gpu_time"], three["gpu_time"]] == pytest.approx([0.001, 0.003], rel=0.05)
    assert one["seconds"] >= 0.001 and three["seconds"] > 0.002
    assert (three["gpu_verdict"], one["gb_per_s"]) == ("slower", pytest.approx(1e-3 / one["gpu_time"]))
    assert "GPU state:" in text


@pytest.mark.slow
def test_compare_and_bisect_return_what_json_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "numpy.py").write_text("raise ImportError('the working folder is no place to import opwatch from')")
    script = tmp_path / "a folder" / "my script.py"
    script.parent.mkdir()
    script.write_text("import os, time\ndef run():\n    time.sleep(float(os.environ.get('PAUSE', 0.001)))")
    options = {"script": f"{script}:run", "head_env": {"PAUSE": "0.01"}, "factor": 1.5, "metric": "time", "quiet": True}

    report = opwatch.compare(sys.prefix, sys.prefix, json=tmp_path / "a.json", **options)
    assert isinstance(report, opwatch.ComparisonReport)
    assert (report.exit_code, report.cases[0].verdict, report.cases[0].ratio > 3) == (1, "slower", True)
    assert {"schema": 1, **report.model_dump(mode="json")} == json.loads((tmp_path / "a.json").read_text())

    (step,) = opwatch.bisect(sys.prefix, sys.prefix, **options).steps
    assert (step.commit, step.cases[0].verdict) == ("PAUSE=0.01", "slower")
    with pytest.raises(opwatch.OpwatchError, match="There is no file"):
        opwatch.compare(sys.prefix, sys.prefix, script=tmp_path / "none.py", json=tmp_path / "a.json", quiet=True)


@pytest.mark.parametrize("page", ["README.md", pytest.param("docs/kernels.md", marks=pytest.mark.slow)])
def test_the_first_example_of_a_guide_runs_as_it_is_written(page, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    environ = {**os.environ, **ONE_THREAD}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environ, text=True)
    assert len(re.findall(r"mine +[\d.]+.s +[\d.]+ +\S+ to ", output)) == output.count("mine") > 1, output
