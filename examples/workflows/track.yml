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
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: results
          path: results
          persist-credentials: false
      - id: python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - uses: actions/cache@v4
        with:
          path: env
          key: opwatch-track-${{ steps.python.outputs.python-version }}-${{ github.run_id }}
          restore-keys: opwatch-track-${{ steps.python.outputs.python-version }}-
      - run: make setup
      # Continue after a failed case if the site was written, because the site shows failures too.
      - run: .venv/bin/opwatch track --repo "$FRAMEWORK_URL" --tier smoke --steps 20 || test -f html/index.html
        env:
          FRAMEWORK_URL: ${{ vars.FRAMEWORK_URL }}
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: results
      - uses: actions/upload-pages-artifact@v4
        with:
          path: html

  deploy:
    needs: measure
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: results
      - uses: actions/download-artifact@v5
        with:
          name: results
      - name: Keep the results
        run: |
          git config user.name opwatch
          git config user.email opwatch@localhost
          git add --all
          git diff --cached --quiet || git commit --message "Add results"
          git push
      - id: pages
        uses: actions/deploy-pages@v4
