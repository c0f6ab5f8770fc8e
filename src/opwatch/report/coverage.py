"""What `opwatch coverage` prints."""

import textwrap

from ..contract.messages import Coverage


def coverage_text(coverage: Coverage) -> str:
    covered, total = len(coverage.covered), len(coverage.covered) + len(coverage.missing)
    missing = textwrap.fill(" ".join(coverage.missing), 110, initial_indent="  ", subsequent_indent="  ")
    ending = f" Missing:\n{missing}" if missing else ""
    own = f"{coverage.namespace}: {covered} of {total} have a benchmark.{ending}\n"
    return "\n".join([own, *map(coverage_text, coverage.others)])
