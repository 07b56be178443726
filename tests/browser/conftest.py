"""A real browser on a real cluster of two servers, which all these tests share.

With AGENDA_TEST_PROXY=tls, every site is on PostgreSQL with HA on, and the browser reaches it through nginx.
"""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.tls_proxy import TlsProxy
from tests.support.site import Site

TIMEOUT = 60_000
IN_BRAZIL = {"locale": "pt-BR", "timezone_id": "America/Sao_Paulo"}
# The first is Chromium without its window. It takes less than half of the processor time.
_CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser")
BEHIND_TLS = {"": False, "tls": True}[os.environ.get("AGENDA_TEST_PROXY", "")]


@pytest.fixture(scope="module")
def new_site(request):
    """Makes a site that is not yet up, whose `url` is where the browser finds it."""
    with ExitStack() as cleanup:

        def make(*, ha=False, path="", **env):
            if ha or BEHIND_TLS:
                site = Site(request.getfixturevalue("postgres"), AGENDA_HA_ENABLED="true", **env)
            else:
                site = Site(**env)
            cleanup.enter_context(site)
            if BEHIND_TLS:
                site.url = cleanup.enter_context(TlsProxy(site.port, path)).url
                site.env["AGENDA_BEHIND_TLS_PROXY"] = "true"
            if BEHIND_TLS or path:
                site.env["AGENDA_PUBLIC_URL"] = site.url + path
            return site

        yield make


@pytest.fixture(scope="module")
def cluster(new_site):
    site = new_site(ha=True, AGENDA_HANDOVER_AFTER=15)  # A busy machine may hold a ping up for the usual 5 s.
    other = site.server("server-b")
    worker = other.start("worker")
    site.up()
    other.wait_for_worker(worker)
    return site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, _CHROMIUMS)), None)
        self_signed = ["--ignore-certificate-errors"] if BEHIND_TLS else []
        yield playwright.chromium.launch(executable_path=program, args=self_signed)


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
        [cookie] = (one for one in context.cookies() if one["name"] == "agenda_session")
        assert cookie["secure"] == BEHIND_TLS
        return context.storage_state()


@pytest.fixture
def page(cluster, browser, session):
    """On the first screen, in Portuguese. A script's error, or a request to another host, fails the test."""
    with browser.new_context(base_url=cluster.url, storage_state=session, **IN_BRAZIL) as context:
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
