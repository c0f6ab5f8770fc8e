# Compares each pull request with its base. Copy this to .github/workflows/ in the framework's repository, and set
# OPWATCH_REPOSITORY, below, to the GitHub repository that holds opwatch.
name: Operator speed

# Don't use pull_request_target: this job builds and runs the pull request's code.
on:
  pull_request:
  # A pull request can use the default branch's cache, but not another pull request's. So these runs fill it.
  push:
    branches: [main, master]

permissions:
  contents: read

concurrency:
  group: opwatch-${{ github.ref }}
  # On a busy default branch, a long build would otherwise never finish.
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # It is written here because a pull request from a fork gets no repository variables. It must be public.
  OPWATCH_REPOSITORY: your-organization/opwatch
  FRAMEWORK: chainer
  TIER: smoke
  CCACHE_DIR: ${{ github.workspace }}/ccache

jobs:
  compare:
    runs-on: ubuntu-latest
    # The most that GitHub's runners allow.
    timeout-minutes: 360
    steps:
      - name: Check out the merge commit and its parents
        uses: actions/checkout@v7
        with:
          path: framework
          fetch-depth: 2
          persist-credentials: false

      - name: Check out opwatch
        uses: actions/checkout@v7
        with:
          repository: ${{ env.OPWATCH_REPOSITORY }}
          path: opwatch
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: opwatch/pyproject.toml

      # Only compiled objects are kept. Whole builds would outgrow the 10 GB that a repository has for all its caches.
      - name: Restore the compiler cache
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: ccache
          key: opwatch-ccache-${{ env.FRAMEWORK }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: opwatch-ccache-${{ env.FRAMEWORK }}-

      - name: Install ccache
        run: sudo apt-get update && sudo apt-get install --yes ccache && ccache --max-size 4G

      - run: make -C opwatch setup

      # The merge commit's first parent is the target branch, so the two sides differ only by this pull request.
      - name: Compare
        # This leaves time to save the cache, so the next run on the default branch continues an unfinished build.
        timeout-minutes: 330
        continue-on-error: ${{ github.event_name == 'push' }}
        working-directory: opwatch
        run: >-
          .venv/bin/opwatch compare HEAD^ HEAD --repo ../framework --framework "$FRAMEWORK" --tier "$TIER"
          --time-budget 1800 --json report.json --markdown report.md --html report.html

      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('opwatch/report.md') != '' }}
        run: cat opwatch/report.md >> "$GITHUB_STEP_SUMMARY"

      - name: Save the compiler cache
        if: ${{ !cancelled() && github.event_name == 'push' && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v6
        with:
          path: ccache
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: opwatch
          path: opwatch/report.*
