"""A damaged file is named and kept, and the run goes on. Hardware decides which series a result joins."""

import contextlib
import json
import os
import platform
import shutil

import pytest
from asv.machine import Machine
from chainer_repository import ROOT
from faulty_cuda import with_listed_gpu
from hypothesis import given
from hypothesis import strategies as st

from opwatch.asv_compat.results import load_results
from opwatch.results.notes import NOTES_FORMAT
from opwatch.system.errors import OpwatchError
from opwatch.system.files import MAX_STORED_MB, Damaged, read_json
from opwatch.system.hardware import Hardware

SAMPLE = next((ROOT / "tests/samples/format-1").rglob("1434cbfe-*.json"))
TRACK = ("opwatch", "track", "2.0.2..2.1.0", "--bench", "^plain")
PLAIN = "def track_one():\n    return 1\n"


@pytest.mark.real
def test_every_damaged_file_is_set_aside_and_the_run_goes_on(workspace):
    workspace.write("plain.py", PLAIN)
    workspace.run(*TRACK)
    sound = workspace.stored()
    paths = sorted(path for path in (workspace.folder / "results").rglob("*") if path.is_file())
    # This one says whose results the folder holds, so a run can't go on without it.
    paths = [path for path in paths if path.name != "source.opwatch"]
    damage = dict(
        zip(paths, [b"", b'{"format": 1', b"\0" * 99, b"[]", b"\xff\xfe\x01", b"null", b"{}", b"0"], strict=True)
    )
    for path, content in damage.items():
        path.write_bytes(content)
    output = workspace.run(*TRACK)
    for path, content in damage.items():
        assert f"{path} is damaged" in output
        assert path.with_name(f"{path.name}.damaged").read_bytes() == content
    assert workspace.stored() == sound
    assert "8 damaged files set aside" in workspace.run("opwatch", "doctor")


@pytest.mark.real
@pytest.mark.slow
def test_a_file_that_is_damaged_again_is_left_out_of_the_site_and_both_are_kept(workspace):
    workspace.write("plain.py", PLAIN)
    workspace.run(*TRACK)
    workspace.result_files()[0].write_text("")
    workspace.run(*TRACK)
    workspace.result_files()[0].write_text("")
    assert "It is left out" in workspace.run("asv", "publish")
    assert ".json.damaged1" in workspace.run(*TRACK)


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


@given(
    place=st.sampled_from(list(places(json.loads(SAMPLE.read_text())))[1:]),
    value=st.sampled_from([None, "text", 1.5, [], {}, [[]]]),
)
def test_a_result_file_with_any_one_part_changed_opens_or_is_called_damaged(tmp_path_factory, place, value):
    data = holder = json.loads(SAMPLE.read_text())
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    path = tmp_path_factory.mktemp("changed") / SAMPLE.name
    path.write_text(json.dumps(data))
    with contextlib.suppress(Damaged):
        assert isinstance(load_results(path).commit_hash, str)
    assert path.exists()


def test_a_file_from_the_future_or_past_the_limit_is_refused_and_left_alone(tmp_path):
    (tmp_path / "newer").write_text('{"format": 99}')
    with pytest.raises(OpwatchError, match="newer has format 99"):
        NOTES_FORMAT.read_or_set_aside(tmp_path / "newer")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", MAX_STORED_MB * 10**6 + 1)
    with pytest.raises(OpwatchError, match="limit of 256 MB"):
        read_json(tmp_path / "huge")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["huge", "newer"]


def test_a_host_name_does_not_split_a_series(monkeypatch):
    before, elsewhere = Hardware.detect(), platform.uname()._replace(node="runner-4711", release="9.9")
    monkeypatch.setattr(platform, "uname", lambda: elsewhere)
    assert Machine.get_defaults()["machine"] == "runner-4711"
    assert Hardware.detect().name == before.name


@pytest.mark.real
def test_other_hardware_never_joins_a_series_and_results_say_what_they_ran_on(workspace, tmp_path):
    workspace.write("plain.py", PLAIN)
    run, gpu = ("asv", "run", "v2.1.0^!", "--bench", "^plain"), with_listed_gpu(tmp_path / "driver")
    workspace.run(*run)
    (first,) = workspace.result_files()
    assert "other hardware" in workspace.run(*run, "--machine", first.parent.name, expect=2, **gpu)
    shutil.move(first, tmp_path)
    workspace.run(*run, **gpu)
    (second,) = workspace.result_files()
    assert second.parent != first.parent
    stored, context = json.loads(second.read_text()), json.loads(second.with_suffix(".opwatch").read_text())["context"]
    assert (stored["params"]["gpu"], stored["params"]["cpu"]) == ("NVIDIA Test", Hardware.detect().cpu)
    assert (stored["env_vars"]["threads"], context["gpu_driver"]) == ("1", "550.54.15")
    assert context["packages"]["chainer"] == "2.1.0"
