from playwright.sync_api import expect

from tests.browser.test_operator import begin_job, press, save_job


def test_a_job_is_made_to_wait_and_is_approved_from_the_home_page(page, cluster):
    begin_job(page, "pagamento", "echo pago")
    press(page, "Remover este gatilho")
    page.get_by_text("Aguardar um arquivo, uma verificação ou uma aprovação").click()
    page.get_by_label("Antes de começar, aguardar").select_option("file")
    press(page, "Salvar")
    expect(page.locator(".field.wrong")).to_contain_text("/in/RET*.txt")
    page.get_by_label("Antes de começar, aguardar").select_option("approval")
    expect(page.get_by_label("Arquivo", exact=True)).to_be_hidden()
    save_job(page)
    key = cluster.json("run", "pagamento")["id"]

    page.goto("/")
    page.get_by_role("link", name="Analisar").click()
    page.get_by_label("Comentário").fill("Conferido <b>à mão</b>")
    page.get_by_role("heading", name="Aprovação").click()
    for _ in range(2):  # The page refreshes itself meanwhile.
        page.wait_for_event("response", lambda response: response.url == page.url)
    press(page, "Aprovar")
    expect(page.locator("#wait")).to_contain_text("Conferido <b>à mão</b>")
    expect(page.get_by_role("log")).to_contain_text("pago")
    assert cluster.json("history", "pagamento")[0]["id"] == key
