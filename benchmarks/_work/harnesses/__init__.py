"""Runs suites that were written for another harness, with our clock in place of its own."""

from __future__ import annotations

from functools import lru_cache

from ..._contract.own_work import Harness
from ..work import Work
from .protocol import HarnessSuite


@lru_cache(maxsize=None)  # noqa: UP033 - a worker may run on Python 3.8
def listed_suite() -> HarnessSuite:
    """Once in each process."""
    work = Work.from_host()
    if work.harness == Harness.PYTEST:
        from .pytest_suite import PytestSuite

        return PytestSuite(work)
    from .pyperf_suite import PyperfSuite

    return PyperfSuite(work)
