"""A browser between Agenda, under a path and with passwords off, and a real identity provider."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import TIMEOUT
from tests.support.identity_provider import CLIENT_SECRET, PASSWORD, IdentityProvider

PREFIX = "/tools/agenda"


@pytest.fixture
def vendor(new_site):
    site = new_site(path=PREFIX, AGENDA_PASSWORD_LOGIN="false", AGENDA_LOG_LEVEL="DEBUG")
    with IdentityProvider(f"{site.url}{PREFIX}/admin/oidc/callback/") as provider:
        site.env |= {f"AGENDA_{key.upper()}": value for key, value in provider.settings.items()}
        site.wait_for_web(site.start("web"))
        yield site, provider


def test_the_shell_lets_an_admin_in_who_lets_a_group_in_until_it_is_lost(vendor, browser):
    site, provider = vendor
    base = site.url + PREFIX
    provider.arrange(one={"preferred_username": "ana", "groups": ["oncall"]})

    def press(name, role="link"):
        page.get_by_role(role, name=name).click()

    def log_out():
        page.locator("form[action$='/logout/'] button").dispatch_event("click")
        expect(page.get_by_role("heading", name="You have signed out")).to_be_visible()

    def sign_in_at_the_provider():
        press("Sign in with localhost")
        page.get_by_label("Username").fill("one")
        page.get_by_label("Password").fill(PASSWORD)
        press("Enter", "button")

    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(TIMEOUT)
        page = context.new_page()
        page.goto(site.cli("sign-in-link").stdout.strip())
        press("Sign in as admin", "button")
        press("Companies")
        page.get_by_label("Group", exact=True).fill("oncall")
        page.locator("#group-role").select_option("operator")
        page.get_by_label("Group", exact=True).press("Enter")
        expect(page.get_by_text("Nobody in it has signed in.")).to_be_visible()
        log_out()

        page.goto(f"{base}/admin/c/default/companies/")
        expect(page.locator("[type=password]")).to_have_count(0)
        sign_in_at_the_provider()
        expect(page).to_have_url(f"{base}/admin/c/default/companies/")
        expect(page.locator("dl.details")).to_contain_text("Operator")
        log_out()
        press("Sign out of the identity provider")
        expect(page.get_by_text("At the provider: AnonymousUser")).to_be_visible()

        provider.arrange(one={"preferred_username": "ana", "groups": ["sales"]})
        page.goto(f"{base}/")
        sign_in_at_the_provider()
        expect(page.get_by_text("belongs to no company")).to_be_visible()

        provider.kill()
        press("Go to the sign-in page")
        press("Sign in with localhost")
        expect(page.get_by_text("The identity provider cannot be reached.")).to_be_visible()

    code = "import sys, scheduler_project.urls; print('authlib' in sys.modules)"
    assert site.cli("manage", "shell", "--no-imports", "--command", code).stdout.strip() == "False"
    log = site.processes[0].log
    assert "sign_in.failed" in log
    assert CLIENT_SECRET not in log
    assert "code_verifier" not in log
