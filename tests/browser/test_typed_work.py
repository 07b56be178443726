"""What an operator has typed or clicked is neither lost nor done twice."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import IN_BRAZIL, TIMEOUT
from tests.browser.test_operator import begin_job, go, press, save_job

DRAFT = "Isto é o que você digitou antes."


def spec_of(cluster, name):
    return next(job["spec"] for job in cluster.json("jobs") if job["name"] == name)


def add_interval(page, every):
    press(page, "Adicionar gatilho")
    page.locator("[data-trigger]").last.get_by_label("Intervalo").check()
    page.locator("[data-trigger]").last.get_by_label("A cada").fill(every)


def test_back_brings_the_form_as_it_was_and_still_knows_what_changed_meanwhile(cluster, page):
    cluster.apply("jobs: [{name: shared, command: one}]")
    page.goto("/admin/c/default/job/edit/?name=shared")
    page.get_by_label("Descrição").fill("Minha")
    add_interval(page, "9h")
    go(page, "Histórico")
    page.wait_for_url("**/history/")
    cluster.apply("jobs: [{name: shared, command: two}]")

    page.go_back()
    expect(page.get_by_text(DRAFT)).to_be_visible()
    expect(page.locator(".preview h3")).to_contain_text("9 horas")
    press(page, "Salvar")
    expect(page.locator("#theirs")).to_contain_text(re.compile("one.*two", re.S))
    go(page, "Histórico")
    page.wait_for_url("**/history/")
    page.go_back()
    save_job(page)

    spec = spec_of(cluster, "shared")
    assert (spec["command"], spec["description"], spec["triggers"][0]["every"]) == ("two", "Minha", "9h")
    page.get_by_role("link", name="Editar").click()
    expect(page.get_by_label("Descrição")).to_have_value("Minha")
    expect(page.get_by_text(DRAFT)).to_have_count(0)

    page.goto("/admin/c/default/job/versions/?name=shared")
    press(page.get_by_role("region", name="Versão 1"), "Restaurar")
    expect(page.get_by_role("status").first).to_contain_text("versão 1")
    assert spec_of(cluster, "shared") == {"name": "shared", "command": "one"}


@pytest.mark.parametrize("lost", ["agenda_session", re.compile("session|csrf")], ids=["session", "cookies"])
def test_typed_work_outlives_the_sign_in(cluster, page, lost, request):
    name = request.node.callspec.id
    begin_job(page, name, "\necho '</textarea>'")
    page.get_by_label("Expressão cron").fill("0 3 1 1 *")
    page.context.clear_cookies(name=lost)

    press(page, "Salvar")
    expect(page.get_by_text("Sua sessão tinha expirado")).to_be_visible()
    page.locator("[name=username]").fill("admin")
    page.locator("[name=password]").fill(cluster.admin_password)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Linha de comando")).to_have_value("\necho '</textarea>'")
    save_job(page)

    assert spec_of(cluster, name)["triggers"][0]["cron"] == "0 3 1 1 *"


def test_an_import_after_expiry_says_that_nothing_was_done(page):
    page.goto("/admin/c/default/jobs/import/")
    page.locator("[name=text]").fill("0 1 * * * true")
    page.context.clear_cookies(name="agenda_session")

    press(page, "Pré-visualizar")

    expect(page.get_by_text("Sua sessão tinha expirado")).to_be_visible()


def test_a_draft_offers_what_was_made_meanwhile_until_it_is_discarded(cluster, page):
    begin_job(page, "never", "true")
    cluster.apply("{calendars: {later: {}}, semaphores: {later: 2}}")
    page.reload()
    expect(page.get_by_label("Nome", exact=True)).to_have_value("never")
    page.get_by_label("Calendário", exact=True).select_option("later")
    page.get_by_text("Sobreposição e semáforos").click()
    page.get_by_role("checkbox", name="later").check()
    press(page, "Descartar")

    expect(page.get_by_label("Nome", exact=True)).to_have_value("")
    expect(page.get_by_text(DRAFT)).to_have_count(0)


def test_a_double_click_runs_once(cluster, page):
    cluster.apply("jobs: [{name: twice, command: 'true', overlap: allow}]")
    page.goto("/admin/c/default/job/?name=twice")

    page.get_by_role("button", name="Executar agora").dblclick(delay=40)

    page.wait_for_url("**/executions/*/")
    assert len(cluster.json("history", "twice")) == 1


def test_a_first_business_day_job_gets_its_calendar_semaphore_and_secret_in_the_editor(cluster, page):
    def make(button, **fields):
        press(page, button)
        dialog = page.get_by_role("dialog")
        for label, value in fields.items():
            dialog.get_by_label(label, exact=True).fill(value)
        press(dialog, "Criar")
        return dialog

    begin_job(page, "payroll", "true")
    page.get_by_label("Dia útil", exact=True).check()
    page.get_by_label("Dia útil do mês").fill("5")
    page.get_by_label("Horário", exact=True).fill("06:00")
    dialog = make("Novo calendário", Nome="bancos", País="ZZ")
    expect(dialog.locator(".errorlist")).to_contain_text("ZZ")
    dialog.get_by_label("País").fill("BR")
    press(dialog, "Criar")
    expect(page.locator(".preview li")).to_have_count(10)
    page.get_by_text("Sobreposição e semáforos").click()
    make("Novo semáforo", Nome="erp", Limite="2")
    expect(page.get_by_label("erp", exact=True)).to_be_checked()
    make("Novo segredo", Nome="SENHA", Valor="valor-fictício")
    expect(page.get_by_text("{secret: SENHA}")).to_be_visible()
    expect(make("Novo semáforo", Nome="erp", Limite="1")).to_contain_text("já existe")
    page.keyboard.press("Escape")
    save_job(page)

    spec = spec_of(cluster, "payroll")
    assert (spec["semaphores"], spec["triggers"][0]["calendar"]) == (["erp"], "bancos")
    assert [one["limit"] for one in cluster.json("semaphores") if one["name"] == "erp"] == [2]
    assert "valor-fictício" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_an_open_page_follows_its_jobs_new_name_and_says_when_it_is_deleted(cluster, browser, session, page):
    cluster.apply("jobs: [{name: before, command: 'true'}]")
    page.goto("/admin/c/default/job/?name=before")
    page.evaluate("onpagehide = () => sessionStorage.calledItDown = !stale.hidden; null")
    # With cookies of its own, which carry the messages. Else the first page might show this one's too.
    with browser.new_context(base_url=cluster.url, storage_state=session, **IN_BRAZIL) as elsewhere:
        elsewhere.set_default_timeout(TIMEOUT)
        other = elsewhere.new_page()
        other.goto("/admin/c/default/job/edit/?name=before")
        other.get_by_label("Nome", exact=True).fill("after")
        save_job(other)

    expect(page.get_by_role("status")).to_have_text(re.compile("“before” agora se chama “after”"))
    assert page.evaluate("sessionStorage.calledItDown") == "false"
    cluster.cli("delete", "after")
    expect(page.get_by_role("heading", name="Não encontrado")).to_be_visible()
