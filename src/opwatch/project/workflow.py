"""Writes a GitHub workflow that checks a library's pull requests."""

import json
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from ..system.credentials import without_credentials
from ..system.files import write_atomically

WORKFLOW = Path(".github", "workflows", "opwatch.yml")
_TEXT = """\
# Compares each pull request with its base, on this repository's own benchmarks.
name: Speed

# Don't use pull_request_target: this job builds and runs the pull request's code.
on: pull_request

permissions:
  contents: read

concurrency:
  group: opwatch-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  # What pip installs opwatch from, such as git+URL. It is written here, since a fork gets no variables.
  OPWATCH_SOURCE: SOURCE_HERE

jobs:
  compare:
    runs-on: ubuntu-latest
    # The most that GitHub's runners allow. The time budget, below, does not count the two builds.
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v7
        with:
          # A build may take its version from the tags.
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "PYTHON_HERE"

      - run: pip install "${OPWATCH_SOURCE:?Set it at the top of this workflow}"

      # The merge commit's first parent is the target branch, so the two sides differ only by this pull request.
      - name: Compare
        env:
          CONFIG: CONFIG_HERE
        run: >-
          opwatch compare HEAD^ HEAD --config "$CONFIG" --python PYTHON_HERE --time-budget 1800
          --markdown "$RUNNER_TEMP/report.md"

      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY" || true
"""


def add_workflow(repository: Path, config: Path, python: str) -> str | None:
    """Returns what to tell the user, or None if the file is there already."""
    if (repository / WORKFLOW).exists():
        return None
    source, place = _own_source(), config.resolve().relative_to(repository.resolve())
    text = _TEXT.replace("PYTHON_HERE", python).replace("SOURCE_HERE", json.dumps(source))
    write_atomically(repository / WORKFLOW, text.replace("CONFIG_HERE", json.dumps(place.as_posix())))
    advice = "" if source else " Before you commit it, set OPWATCH_SOURCE there to where pip can get opwatch."
    return f"{WORKFLOW} checks pull requests.{advice}"


def _own_source() -> str:
    """Empty unless this opwatch was installed from a repository on a server."""
    with suppress(PackageNotFoundError):
        origin = json.loads(distribution("opwatch").read_text("direct_url.json") or "{}")
        if "vcs_info" in origin and origin["url"].startswith("https://"):
            return f"git+{without_credentials(origin['url'])}@{origin['vcs_info']['commit_id']}"
    return ""
