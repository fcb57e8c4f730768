import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import need
from tests.support.browser import QUIET


@pytest.fixture
def page():
    """It must raise no error, and ask nothing of any other host."""
    need(chromium := shutil.which("chromium"), "Chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        errors, asked = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in asked)
