# For a tier that takes too long on one runner. Keep pull-request.yml beside it, whose runs on the default branch fill
# the compiler cache. In branch protection, require the job `verdict`, not the shards.
name: Operator speed in shards

on: pull_request

permissions:
  contents: read

concurrency:
  group: opwatch-shards-${{ github.ref }}
  cancel-in-progress: true

env:
  # It is written here because a pull request from a fork gets no repository variables. It must be public.
  OPWATCH_REPOSITORY: your-organization/opwatch
  FRAMEWORK: chainer
  CCACHE_DIR: ${{ github.workspace }}/ccache

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v7
        with:
          path: framework
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ env.OPWATCH_REPOSITORY }}
          path: opwatch
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/cache/restore@v6
        with:
          path: ccache
          key: opwatch-ccache-${{ env.FRAMEWORK }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: opwatch-ccache-${{ env.FRAMEWORK }}-
      - name: Install ccache
        run: sudo apt-get update && sudo apt-get install --yes ccache && ccache --max-size 4G
      - run: make -C opwatch setup
      # A shard passes if it wrote its report. The job `verdict` decides whether the run fails.
      - working-directory: opwatch
        env:
          SHARDS: ${{ strategy.job-total }}
        run: >-
          .venv/bin/opwatch compare HEAD^ HEAD --repo ../framework --framework "$FRAMEWORK"
          --shard "$SHARD/$SHARDS" --json "shard-$SHARD.json" || test -f "shard-$SHARD.json"
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: opwatch/shard-*.json

  verdict:
    needs: shard
    # GitHub counts a skipped job as passed, so this job runs even after a shard fails. It fails if a report is missing.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          repository: ${{ env.OPWATCH_REPOSITORY }}
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make setup
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: .venv/bin/opwatch merge shard-*.json --markdown report.md
      - if: ${{ !cancelled() && hashFiles('report.md') != '' }}
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"
