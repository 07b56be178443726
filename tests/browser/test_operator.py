"""What an operator does, with no manual at hand."""

import json
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect


def go(page, entry):
    page.get_by_role("navigation", name="Menu principal").get_by_role("link", name=entry, exact=True).click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def begin_job(page, name, command):
    page.goto("/admin/c/default/jobs/new/")
    page.get_by_label("Nome", exact=True).fill(name)
    page.get_by_label("Linha de comando").fill(command)


def save_job(page):
    press(page, "Salvar")
    expect(page.get_by_role("status").first).to_contain_text("Salvo.")


def test_scheduling_a_job(page):
    begin_job(page, "backup", "true")
    expect(page.get_by_label("URL", exact=True)).to_be_hidden()
    page.get_by_label("Expressão cron").fill("0 25 * * *")
    expect(page.locator(".preview .fault")).to_contain_text("25")
    page.get_by_label("Expressão cron").fill("30 2 * * *")
    expect(page.locator(".preview li")).to_have_text([re.compile("02:30:00")] * 10)
    press(page, "Adicionar gatilho")
    second = page.locator("[data-trigger]").last
    second.get_by_label("Intervalo").check()
    second.get_by_label("A cada").fill("2h")
    expect(second.locator(".preview h3")).to_contain_text("2 horas")
    save_job(page)

    go(page, "Agenda")
    expect(page.get_by_role("row", name="backup")).to_contain_text(re.compile("02:30.*2 horas", re.S))


def test_seeing_why_a_run_did_not_happen(cluster, page):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    closed = f"{{start: 2020-01-01T00:00Z, end: {tomorrow:%Y-%m-%dT%H:%M}Z, reason: Troca do ERP}}"
    cluster.apply(f"""
        calendars: {{frozen: {{workweek: mon-sun, blackouts: [{closed}]}}}}
        jobs: [{{name: nightly, command: "true", triggers: [{{every: 1s, calendar: frozen}}]}}]
    """)

    go(page, "Agenda")
    page.get_by_role("link", name="nightly").click()

    expect(page.get_by_role("row", name="Pulada").first).to_contain_text("janela de bloqueio. Troca do ERP")
    press(page, "Pausar")
    expect(page.get_by_text("Este job está pausado.")).to_be_visible()


def test_watching_a_run_and_stopping_it(cluster, page):
    begin_job(page, "long", "echo first\nuntil [ -e go-on ]; do sleep 0.1; done\necho '<b>second'\nsleep 600")
    press(page, "Remover este gatilho")
    save_job(page)

    press(page, "Executar agora")
    expect(page.get_by_role("log")).to_have_text("first")
    cluster.write("go-on", "")
    expect(page.get_by_role("log")).to_have_text("first <b>second")
    press(page, "Interromper")

    expect(page.locator(".verdict")).to_contain_text("Interrompida por admin.")
    expect(page.get_by_role("button", name="Executar de novo")).to_be_visible()


def test_setting_up_failover_and_taking_a_server_out(page):
    go(page, "Executores")
    first = page.get_by_role("region", name="server-a")
    first.get_by_title("Descrever").click()
    first.get_by_label("Descrição").fill("Rack 3")
    press(first, "Salvar")
    expect(first.get_by_role("definition").first).to_have_text("Rack 3")

    go(page, "Tags")
    for tag, executor in (("MAIN", "server-a"), ("SPARE", "server-b")):
        page.get_by_label("Nova tag").fill(tag)
        page.get_by_label("Executor", exact=True).select_option(label=executor)
        press(page, "Criar")
        expect(page.get_by_label(f"Executor: {tag}")).to_be_visible()

    begin_job(page, "sync", "true")
    press(page, "Remover este gatilho")
    for tag in ("SPARE", "MAIN"):
        page.get_by_label("Nome de uma tag").fill(tag)
        page.keyboard.press("Enter")
    page.locator(".ordered li", has_text="MAIN").drag_to(page.locator(".ordered li", has_text="SPARE"))
    save_job(page)
    expect(page.get_by_text("1. MAIN")).to_be_visible()

    go(page, "Executores")
    first.get_by_role("link", name="Manutenção").click()
    expect(page.get_by_role("listitem").filter(has_text="sync")).to_contain_text("server-b SPARE")
    press(page, "Iniciar manutenção")
    expect(first.locator(".state")).to_contain_text("Manutenção")

    go(page, "Agenda")
    press(page.get_by_role("row", name="sync"), "Executar agora")
    expect(page.locator("#execution")).to_contain_text(
        re.compile("Sucesso.*server-b.*MAIN .server-a.: seu executor está em manutenção", re.S)
    )
    go(page, "Executores")
    press(first, "Encerrar manutenção")
    expect(first.locator(".state")).to_contain_text("Online")


def test_importing_a_file_and_resuming_in_bulk_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/admin/c/default/jobs/import/")
    crontab = b"0 0 1 1 * true imported-one\n0 0 2 1 * true imported-two\n@reboot true\n"
    page.get_by_label("Ou escolha um arquivo").set_input_files(
        {"name": "crontab", "mimeType": "text/plain", "buffer": crontab}
    )
    page.get_by_label("Importar tudo em pausa").check()
    press(page, "Pré-visualizar")
    expect(page.get_by_role("row", name="Recusada")).to_contain_text("@reboot")
    press(page, "Importar")
    expect(page.get_by_role("link", name="Ver os jobs")).to_be_visible()

    press(page, "Menu principal")
    go(page, "Agenda")
    imported = page.get_by_role("row", name="Pausado").filter(has_text="janeiro")
    expect(imported).to_have_count(2)
    for row in imported.all():
        row.get_by_role("checkbox").check()
    press(page.locator("#bulk"), "Retomar")

    expect(page.get_by_role("status")).to_contain_text("2 jobs retomados.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_progress_bar_is_redrawn_while_it_runs(page, cluster):
    wait_for = "until [ -e {} ]; do sleep 0.1; done".format
    steps = [
        "printf 10%%",
        wait_for("half"),
        r"printf '\r50%%'",
        wait_for("all"),
        r"printf '\r\033[32mpronto'",
    ]
    cluster.apply(json.dumps({"jobs": [{"name": "barra", "command": "; ".join(steps)}]}))
    page.goto(f"/admin/c/default/executions/{cluster.json('run', 'barra')['id']}/")
    output = page.get_by_role("log")

    expect(output).to_have_text("10%")
    cluster.write("half", "")
    expect(output).to_have_text("50%")
    cluster.write("all", "")
    expect(output).to_have_text("pronto")
    expect(output.locator("span")).to_have_css("color", "rgb(86, 199, 136)")
