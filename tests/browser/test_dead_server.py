"""A page that is left open while a server dies."""

import re

import pytest
from playwright.sync_api import expect

SILENT = re.compile("Sem resposta|Offline")


@pytest.mark.slow
def test_a_dead_server_is_not_shown_online_whatever_has_the_focus(page, cluster):
    dying = cluster.server("server-c")
    worker = dying.wait_for_worker(dying.start("worker"))
    cluster.apply("tags: {DOOMED: server-c}")
    page.goto("/admin/c/default/executors/")
    card = page.get_by_role("region", name="server-c")
    button = card.get_by_role("button", name="Escolher como")
    card.get_by_role("link", name="Manutenção").focus()
    page.keyboard.press("Tab")
    tags = page.context.new_page()
    tags.goto("/admin/c/default/tags/")
    row = tags.get_by_role("listitem").filter(has_text="DOOMED")
    row.get_by_role("combobox").focus()
    row.get_by_role("combobox").select_option(label="server-b")
    for shown in (card, row):
        expect(shown.locator(".state")).to_contain_text("Online")

    worker.kill()
    for shown in (card, row):
        expect(shown.locator(".state")).to_contain_text(SILENT)
    expect(button).to_be_focused()
    expect(row.locator("option:checked")).to_have_text("server-b")

    card.locator("code").select_text()
    expect(page.get_by_text("não é atualizada")).to_be_visible()
    card.get_by_role("link", name="Aposentar").click()
    page.get_by_label("Passar para").select_option(label="server-b")
    page.get_by_role("button", name="Aposentar").click()
    expect(page.get_by_role("region", name="server-b")).to_contain_text("DOOMED")
    expect(card).to_have_count(0)
