"""A real browser on a real cluster of two servers, which all these tests share."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.site import Site

TIMEOUT = 60_000


@pytest.fixture(scope="module")
def cluster(postgres):
    with Site(postgres) as site:
        other = site.server("server-b")
        worker = other.start("worker")
        site.up()
        other.wait_for_worker(worker)
        yield site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def session(cluster, browser):
    """The cookies of the admin, who has signed in by keyboard."""
    with browser.new_context(
        base_url=cluster.url, locale="en-US", timezone_id="America/Sao_Paulo"
    ) as context:
        context.set_default_timeout(TIMEOUT)
        page = context.new_page()
        page.goto("/")
        page.locator("[name=username]").fill("admin")
        page.locator("[name=password]").fill(cluster.admin_password)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Make the first job")).to_be_visible()
        return context.storage_state()


@pytest.fixture
def page(cluster, browser, session):
    """On the first screen, in Portuguese. A script's error, or a request to another host, fails the test."""
    options = {"locale": "pt-BR", "timezone_id": "America/Sao_Paulo", "storage_state": session}
    with browser.new_context(base_url=cluster.url, **options) as context:
        context.set_default_timeout(TIMEOUT)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda sent: sent.url.startswith((cluster.url, "data:")) or faults.append(sent.url)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/")
        yield page
        assert faults == []
