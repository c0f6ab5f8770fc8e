# Compares each pull request with its base. Copy this to .github/workflows/ in the framework's repository, and set
# OPWATCH_REPOSITORY, below, to the GitHub repository that holds opwatch.
name: Operator speed

# Don't use pull_request_target: this job builds and runs the pull request's code.
on: pull_request

permissions:
  contents: read

concurrency:
  group: opwatch-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  # It is written here because a pull request from a fork gets no repository variables. It must be public.
  OPWATCH_REPOSITORY: your-organization/opwatch
  FRAMEWORK: chainer
  TIER: smoke

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - name: Check out the merge commit and its parents
        uses: actions/checkout@v5
        with:
          path: framework
          fetch-depth: 2
          persist-credentials: false

      - name: Check out opwatch
        uses: actions/checkout@v5
        with:
          repository: ${{ env.OPWATCH_REPOSITORY }}
          path: opwatch
          persist-credentials: false

      - id: python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: opwatch/pyproject.toml

      # A cache saved by a pull request is visible only to that pull request.
      - name: Restore the environment and builds
        id: cache
        uses: actions/cache/restore@v4
        with:
          path: opwatch/env
          key: opwatch-${{ env.FRAMEWORK }}-${{ steps.python.outputs.python-version }}-${{ github.sha }}
          restore-keys: opwatch-${{ env.FRAMEWORK }}-${{ steps.python.outputs.python-version }}-

      - run: make -C opwatch setup

      # The merge commit's first parent is the target branch, so the two sides differ only by this pull request.
      - name: Compare
        working-directory: opwatch
        run: >-
          .venv/bin/opwatch compare HEAD^ HEAD --repo ../framework --framework "$FRAMEWORK" --tier "$TIER"
          --time-budget 1800 --json report.json --markdown report.md --html report.html

      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('opwatch/report.md') != '' }}
        run: cat opwatch/report.md >> "$GITHUB_STEP_SUMMARY"

      - name: Save the environment and builds
        if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v4
        with:
          path: opwatch/env
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: opwatch
          path: opwatch/report.*
