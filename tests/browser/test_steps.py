"""A job with steps, from the editor to its resumed run."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_operator import press, save_job
from tests.browser.test_phone import overflowing


def step_form(page, name):
    return page.locator("[data-step]").filter(has=page.locator("summary b").get_by_text(name, exact=True))


def fill_last_step(page, name, command, after=None):
    step = page.locator("[data-step]").last
    step.get_by_label("Nome", exact=True).fill(name)
    step.get_by_label("Linha de comando").fill(command)
    if after:
        step.get_by_label("Nome de uma etapa").fill(after)
        page.keyboard.press("Enter")
    return step


def test_steps_are_made_in_the_editor_and_a_failed_run_is_resumed(cluster, page):
    page.goto("/admin/c/default/jobs/new/")
    page.get_by_label("Nome", exact=True).fill("closing")
    press(page, "Remover este gatilho")
    page.get_by_role("radio", name="Etapas").check()
    fill_last_step(page, "erp", """until [ -e go ]; do sleep 0.1; done; echo '{"total": 12}' > $JOB_RESULT""")
    press(page, "Adicionar etapa")
    books = fill_last_step(page, "books", 'test -e fixed && echo "total $TOTAL"', after="erp")
    books.get_by_text("Mais opções").click()
    books.get_by_label("Variáveis de ambiente").fill("TOTAL={result: epr.total}")
    press(page, "Adicionar etapa")
    send = fill_last_step(page, "send", "true", after="books")
    send.locator("summary", has_text="aprovação").click()
    send.locator("[name$=-wait_for]").select_option("approval")
    page.reload()  # The draft comes back.
    press(page, "Salvar")
    expect(step_form(page, "books").locator(".field.wrong")).to_contain_text("'epr'")
    step_form(page, "books").get_by_label("Variáveis de ambiente").fill("TOTAL={result: erp.total}")
    save_job(page)
    expect(page.locator(".node b")).to_have_text(["erp", "books", "send"])

    press(page, "Executar agora")
    erp, books = page.locator(".node").nth(0), page.locator(".node").nth(1)
    expect(erp).to_contain_text("Em execução")
    expect(books).to_contain_text("Por vir")
    cluster.write("go", "")
    expect(page.get_by_role("listitem", name="erp")).to_contain_text('{"total": 12}')
    expect(books).to_contain_text("Falh")
    cluster.write("fixed", "")
    press(page, "Retomar")
    expect(erp).to_contain_text("Mantida")
    expect(books).to_contain_text("Sucesso")
    send = page.get_by_role("listitem", name="send")
    send.get_by_label("Comentário").fill("Conferido")
    press(send, "Aprovar")
    expect(page.locator(".verdict")).to_contain_text("Sucesso")
    expect(send).to_contain_text("Conferido")
    run = page.url
    books.click()
    expect(page.get_by_role("log")).to_contain_text("total 12")
    page.locator(".top").get_by_role("link", name="Execução #").click()
    expect(page).to_have_url(run)


def test_opening_moving_and_removing_steps_loses_nothing(cluster, page):
    total = {"result": "a.total", "prefix": "R$ "}
    steps = [
        {
            "name": "a",
            "python": "f",
            "args": [{"param": "p"}],
            "tags": ["B", "A"],
            "fallback_to_primary": False,
        },
        {
            "name": "b",
            "command": "\ncat",
            "stdin": "dos\r\n",
            "env": {"T": total},
            "after": ["a"],
            "when": "always",
        },
        {
            "name": "c",
            "http": {"url": "http://127.0.0.1/", "body": {"t": total}},
            "after": ["a"],
            "wait_for": {"file": "/in/*", "stable_for": "5s"},
        },
        {"name": "d", "command": "true"},
    ]
    cluster.apply(json.dumps({"jobs": [{"name": "kept", "params": {"p": 1}, "steps": steps}]}))
    page.goto("/admin/c/default/job/edit/?name=kept")

    for name in "abc":
        step_form(page, name).locator("summary b").click()
        expect(step_form(page, name).get_by_label("Nome", exact=True)).to_have_value(name)
    expect(step_form(page, "b").get_by_label("Variáveis de ambiente")).to_be_visible()
    press(step_form(page, "c").locator("> .row"), "Subir")
    press(step_form(page, "d"), "Remover esta etapa")
    save_job(page)

    wanted = {"name": "kept", "params": {"p": 1}, "steps": [steps[0], steps[2], steps[1]]}
    saved = cluster.cli("export").stdout
    cluster.apply(json.dumps({"jobs": [wanted]}))
    assert cluster.cli("export").stdout == saved


@pytest.mark.slow
def test_two_hundred_steps_fit_a_phone_and_stay_where_they_were_scrolled_to(cluster, page):
    steps = [{"name": f"shop-{n}", "command": "true", "after": ["open"]} for n in range(199)]
    cluster.apply(
        json.dumps({"jobs": [{"name": "wide", "steps": [{"name": "open", "command": "sleep 600"}, *steps]}]})
    )
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("job/edit/?name=wide", "job/?name=wide"):
        page.goto(f"/admin/c/default/{path}")
        assert overflowing(page) == [], path
    press(page, "Executar agora")
    expect(page.locator(".node").first).to_contain_text("Em execução")
    assert overflowing(page) == []

    page.locator("#graph").evaluate("(graph) => graph.scrollTo(20, 3000)")
    cluster.cli("stop", page.url.split("/")[-2])

    expect(page.locator(".node").first).to_contain_text("Interrompid")
    assert page.locator("#graph").evaluate("(graph) => [graph.scrollLeft, graph.scrollTop]") == [20, 3000]
