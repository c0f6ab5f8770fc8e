# Tracks new commits and deploys the site. Use it in a copy of this repository: set the variable FRAMEWORK_URL to the
# git repository to track, set Pages to deploy from GitHub Actions, and create an empty branch named results.
# It measures every commit, oldest first. If they come faster than that, set FRAMEWORK_URL to nightlies or releases.
name: Track operator speed

on:
  schedule:
    # Several tries a day, since a run measures only if it gets the right processor.
    - cron: "17 */6 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: opwatch-track

env:
  FRAMEWORK: chainer
  # GitHub's runners have several kinds of processor, and each kind would start its own series. This name belongs to
  # the first kind that stores results under it. If GitHub retires that kind, choose a new name.
  MACHINE: github-1
  CCACHE_DIR: ${{ github.workspace }}/ccache

jobs:
  # This job runs the framework's code, so it has no write token. A self-hosted runner gives steadier timings.
  measure:
    # Not ubuntu-latest: with another compiler, every commit would be measured again.
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    outputs:
      started_from: ${{ steps.results.outputs.commit }}
      has_site: ${{ steps.track.outputs.has_site }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: results
        uses: actions/checkout@v7
        with:
          ref: results
          path: results
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - id: cache
        uses: actions/cache/restore@v6
        with:
          path: ccache
          key: opwatch-track-${{ env.FRAMEWORK }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: opwatch-track-${{ env.FRAMEWORK }}-
      - name: Install ccache
        run: sudo apt-get update && sudo apt-get install --yes ccache && ccache --max-size 4G
      - run: make setup
      # The run is stopped well before the job's own limit, so that what it has finished is kept for the next.
      - id: track
        env:
          FRAMEWORK_URL: ${{ vars.FRAMEWORK_URL }}
        run: |
          timeout --kill-after 1m 320m .venv/bin/opwatch track --framework "$FRAMEWORK" --repo "$FRAMEWORK_URL" \
            --tier smoke --machine "$MACHINE" 2>&1 | tee track.log || true
          if grep --quiet "come from other hardware" track.log; then
            echo "::warning::This runner is not of the kind $MACHINE, so a later run will measure the new commits."
          else
            # A failed case does not fail the job, because the site shows failures too.
            test -f html/index.html
            echo has_site=true >> "$GITHUB_OUTPUT"
          fi
      - if: ${{ always() && steps.results.outcome == 'success' }}
        uses: actions/upload-artifact@v7
        with:
          name: results
          include-hidden-files: true
          path: |
            results
            !results/.git
      - if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v6
        with:
          path: ccache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - if: ${{ steps.track.outputs.has_site }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: html

  keep:
    needs: measure
    if: ${{ always() && needs.measure.outputs.started_from != '' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ needs.measure.outputs.started_from }}
          fetch-depth: 0
      # The run may have renamed a folder, and the old one must not stay.
      - run: git rm -r --quiet --ignore-unmatch .
      - uses: actions/download-artifact@v8
        with:
          name: results
      - name: Keep the results
        run: |
          git config user.name opwatch
          git config user.email opwatch@localhost
          git add --all
          git diff --cached --quiet || git commit --message "Add results"
          git pull --rebase origin results
          git push origin HEAD:results

  deploy:
    needs: measure
    if: ${{ needs.measure.outputs.has_site }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
