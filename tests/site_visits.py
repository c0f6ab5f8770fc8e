"""Opens a published site in Chromium."""

import json
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from browser import serving


@contextmanager
def visiting(browser, folder, default_path, allowed_errors=()):
    """Serves the site under a subpath, and fails on any outside request, dialog or console error."""
    page, problems = browser.new_context().new_page(), []
    with serving(folder) as address:
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith((address, "data:")) or problems.append(request.url))

        def go(state="", path=default_path):
            page.goto(f"{address}/{path}{state}")
            return settled(page) if path.endswith("/") and path != "html/" else page

        yield go
        page.context.close()
    assert [one for one in problems if not any(text in str(one) for text in allowed_errors)] == []


def settled(page):
    """Waits until the view of the present address is drawn. A link of asv's leads on to another address."""
    for _ in range(300):
        if page.evaluate("document.querySelector('main').dataset.shown === location.hash"):
            return page
        page.wait_for_timeout(50)
    raise AssertionError(f"{page.url} was never drawn: {json.dumps(page.inner_text('body'))}")


def serious_violations(page):
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    return [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]
