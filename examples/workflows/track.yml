# Tracks new commits each night and deploys the site. Use it in a copy of this repository: set the variable
# FRAMEWORK_URL to the git repository to track, set Pages to deploy from GitHub Actions, and create an empty branch
# named results.
name: Track operator speed

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: opwatch-track

jobs:
  # This job runs the framework's code, so it has no write token. A self-hosted runner gives steadier timings.
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 340
    outputs:
      started_from: ${{ steps.results.outputs.commit }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: results
        uses: actions/checkout@v5
        with:
          ref: results
          path: results
          persist-credentials: false
      - id: python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: env
          key: opwatch-track-${{ steps.python.outputs.python-version }}-${{ github.run_id }}
          restore-keys: opwatch-track-${{ steps.python.outputs.python-version }}-
      - run: make setup
      # The run is stopped well before the job's own limit, so that what it has finished is kept for the next night.
      # Continue after a failed case if the site was written, because the site shows failures too.
      - run: >-
          timeout --kill-after 1m 300m .venv/bin/opwatch track --repo "$FRAMEWORK_URL" --tier smoke --steps 20
          || test -f html/index.html
        env:
          FRAMEWORK_URL: ${{ vars.FRAMEWORK_URL }}
      - if: ${{ always() && steps.results.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: results
          include-hidden-files: true
          path: |
            results
            !results/.git
      - if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v4
        with:
          path: env
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-pages-artifact@v4
        with:
          path: html

  keep:
    needs: measure
    if: ${{ always() && needs.measure.outputs.started_from != '' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ needs.measure.outputs.started_from }}
          fetch-depth: 0
      # The run may have renamed a folder, and the old one must not stay.
      - run: git rm -r --quiet --ignore-unmatch .
      - uses: actions/download-artifact@v5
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
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
