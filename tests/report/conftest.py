import pytest
from browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH, or CHROMIUM set")
    with chromium() as launched:
        yield launched
