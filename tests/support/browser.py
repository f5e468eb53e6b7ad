"""Headless Chromium. Playwright's blocking API holds the thread's event loop, so async tests use `async_page`."""

import shutil
from contextlib import asynccontextmanager, contextmanager

from playwright import async_api, sync_api

from testbed.cache import program
from testbed.guard import check_allowed

TIMEOUT_MS = 60_000


def _options():
    """The flag keeps Chromium from emulating a graphics card on the CPU."""
    check_allowed("a browser")
    lean = shutil.which("chromium-headless-shell")  # half the CPU of the whole browser
    path = lean or program("chromium", "install the package chromium-headless-shell")
    return {"executable_path": path, "args": ["--disable-gpu"]}


@contextmanager
def chromium():
    """A browser, for a module-scoped fixture of a module without async tests."""
    sync_api.expect.set_options(timeout=TIMEOUT_MS)
    with sync_api.sync_playwright() as playwright, playwright.chromium.launch(**_options()) as browser:
        yield browser


@asynccontextmanager
async def async_page(**context_options):
    """A page in a browser of its own."""
    async with async_api.async_playwright() as playwright, await playwright.chromium.launch(**_options()) as browser:
        page = await browser.new_page(**context_options)
        page.set_default_timeout(TIMEOUT_MS)
        yield page
