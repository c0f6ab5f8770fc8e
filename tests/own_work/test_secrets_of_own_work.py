"""Secrets in a user's own work reach the work, and no report, command or file. All are made up."""

import os
import subprocess

import pytest
from chainer_repository import BIN
from own_work_support import Desk

pytestmark = pytest.mark.real

# With characters that Markdown and HTML escape. The digits show any part that is left.
OPTION, VARIABLE, WRITTEN = (f"made_up<4711000{number}>" for number in range(3))
PASSWORD, PATH, QUERY = "p4711x", "q7ZxK2mVb9TfLw4RnY8cHd3J", "made_up_47110003"
URL = f"https://me:{PASSWORD}@host/{PATH}?token={QUERY}"
ARGUMENTS = f"--hf-token '{OPTION}' --url {URL} --max-tokens 128"
SCRIPT = f"""
    import os, sys, time, numpy
    time.sleep(0.002)
    api_key = {WRITTEN!r}
    given = " ".join([*sys.argv[1:], os.environ["HUB_TOKEN"], api_key])
    print("using", given)
    assert sys.argv[2] == os.environ["EXPECTED"][::-1] and len(sys.argv[4]) == {len(URL)}
    if hasattr(numpy, "is_head"):
        raise PermissionError("refused: " + given)
"""
FILES = ("--markdown", "out.md", "--html", "out.html")
VARIABLES = {"HUB_TOKEN": VARIABLE, "EXPECTED": OPTION[::-1]}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk", Desk.two_environments(tmp_path, "numpy", "import numpy\nnumpy.is_head = True"))


def leaks(desk):
    paths = [*desk.folder.glob("out.*"), desk.folder / "report.json", *(desk.folder.parent / "cache").rglob("*")]
    texts = {str(path): path.read_text(errors="replace") for path in paths if path.is_file()} | {"": desk.output}
    return [(name, mark) for name, text in texts.items() for mark in ("4711000", PASSWORD, PATH) if mark in text]


def test_a_scripts_secrets_reach_only_the_script_and_its_command_runs_once_they_are_filled_in(desk):
    desk.write("s.py", SCRIPT)
    report = desk.compare("--script", f"s.py {ARGUMENTS}", *FILES, expect=3, **VARIABLES)
    assert leaks(desk) == []
    (case,) = report["cases"]
    assert "PermissionError: refused: --hf-token ***" in case["reason"]
    assert "--max-tokens 128" in report["work"]["title"]

    filled = {"HF_TOKEN": OPTION, "URL_LOGIN": f"me:{PASSWORD}", "URL_TOKEN": PATH, "TOKEN": QUERY}
    environ = {**os.environ, **VARIABLES, **filled, "XDG_CACHE_HOME": str(desk.folder.parent / "cache")}
    environ["PATH"] = f"{BIN}{os.pathsep}{environ['PATH']}"
    again = subprocess.run(case["command"], shell=True, cwd=desk.folder, env=environ, text=True, capture_output=True)
    assert again.returncode == 3, again.stderr
    assert "PermissionError: refused" in again.stdout


@pytest.mark.slow
def test_a_statements_secrets_are_in_no_report_of_a_run_that_passes(desk):
    setup = f"import numpy, time\nclient = dict(password={OPTION!r}, url='https://me:{PASSWORD}@host/x')"
    statement = f"time.sleep(0.002); assert len(client['password']) == {len(OPTION)}"
    report = desk.compare("--setup", setup, "--stmt", statement, *FILES, "--all-rows")
    assert leaks(desk) == []
    assert '"${PASSWORD:?}"' in report["cases"][0]["command"]
