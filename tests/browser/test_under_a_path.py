"""The screens under a `public_url` with a path, where whatever leaves that path would reach another site."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import TIMEOUT
from tests.browser.test_operator import go, press, save_job

PREFIX = "/tools/agenda"
ADDRESSES = (
    "(all) => all.map((one) => one.href || one.src || new URL(one.getAttribute('action'), location).href)"
)


@pytest.mark.slow
def test_nothing_that_an_operator_does_leaves_the_path(new_site, browser):
    site = new_site(path=PREFIX)
    base, faults = site.url + PREFIX, []
    site.up()

    def stays(url):
        if not f"{url}/".startswith((f"{base}/", "data:", "blob:")):
            faults.append(url)

    def check_links():
        page.wait_for_load_state()
        for url in page.eval_on_selector_all("a[href], link[href], [src], form[action]", ADDRESSES):
            if isinstance(url, str) and urlsplit(url).netloc == urlsplit(base).netloc:
                stays(url)

    with browser.new_context(locale="pt-BR") as context:
        context.set_default_timeout(TIMEOUT)
        # As an installation at the root of the same host would leave it.
        context.add_cookies([{"name": "agenda_session", "value": "a" * 32, "url": site.url}])
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda request: stays(request.url))
        page.on("response", lambda response: response.status < 400 or faults.append(response))
        page.goto(base)
        check_links()
        page.locator("[name=username]").fill("admin")
        page.locator("[name=password]").fill(site.admin_password)
        page.keyboard.press("Enter")

        page.get_by_role("link", name="primeiro job").click()
        page.get_by_label("Nome", exact=True).fill("backup")
        page.get_by_label("Linha de comando").fill(
            "echo first; until [ -e go-on ]; do sleep 0.1; done; echo last"
        )
        page.get_by_label("Expressão cron").fill("30 2 29 2 *")
        expect(page.locator(".preview li").first).to_contain_text("02:30:00")
        check_links()
        save_job(page)
        check_links()
        press(page, "Executar agora")
        expect(page.get_by_role("log")).to_have_text("first")
        site.write("go-on", "")
        expect(page.get_by_role("log")).to_have_text("first last")
        check_links()

        go(page, "Agenda")
        press(page.get_by_role("row", name="backup"), "Pausar")
        expect(page.get_by_role("row", name="backup")).to_contain_text("Pausado")
        menu = page.get_by_role("navigation", name="Menu principal").get_by_role("link")
        for screen in menu.evaluate_all(ADDRESSES):
            page.goto(screen)
            check_links()

        page.goto(f"{base}/admin/c/default/tokens/")
        page.get_by_role("link", name="Referência da API").click()
        expect(page.locator(f'[data-path="{PREFIX}/api/v1/jobs"]').first).to_be_visible()

        page.go_back()
        page.locator("[name=language][value=en]").dispatch_event("click")
        expect(page.get_by_role("link", name="API reference")).to_be_visible()
        page.locator("form[action$='/logout/'] button").dispatch_event("click")
        page.wait_for_url(lambda url: "/tokens/" not in url)
        check_links()
        page.goto(f"{base}/admin/")
        expect(page.locator("[name=password]")).to_be_visible()
    assert faults == []
