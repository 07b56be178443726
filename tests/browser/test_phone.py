"""The screens on a phone, in São Paulo."""

import pytest
from playwright.sync_api import expect

CRONTAB = """
30 2 * * * /opt/a-very-long-folder-name/and-another-one-below-it/backup-everything.sh --to /mnt/backup
0,5,10,15,20,25,30,35,40,45,50,55 0,2,4,6,8,10,12,14,16,18,20,22 * * 1-5 ./sync.sh
0 25 * * * ./never.sh
"""


@pytest.fixture(scope="module")
def cluster(new_site):
    site = new_site(MULTI_TENANT_ENABLED="true")
    site.up()
    return site


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page


def overflowing(page):
    """The texts that reach past the right edge, outside the parts that are made to scroll."""
    return page.evaluate("""() => [...document.querySelectorAll("main *, .top *")]
        .filter((part) => part.getBoundingClientRect().right > innerWidth + 1 && !part.closest(".scrolls"))
        .map((part) => part.textContent.trim().slice(0, 40))""")


def test_an_import_fits_and_shows_the_refused_line(phone):
    phone.goto("/admin/c/default/jobs/import/")
    expect(phone.locator("[name=timezone]")).to_have_value("America/Sao_Paulo")

    phone.locator("[name=text]").fill(CRONTAB)
    phone.locator("#import button.primary").click()

    expect(phone.locator("#verdicts")).to_contain_text("0 25 * * * ./never.sh")
    assert overflowing(phone) == []


def test_the_grid_opens_at_its_newest_hour_and_a_filter_shows_a_whole_date(cluster, phone):
    cluster.apply("jobs: [{name: backup, command: 'true'}]")
    phone.goto("/admin/c/default/history/grid/")
    expect(phone.locator(".timegrid thead th").last).to_be_in_viewport()
    expect(phone.get_by_role("link", name="backup")).to_be_in_viewport()

    for path in ("history/", "audit/"):
        phone.goto(f"/admin/c/default/{path}")
        widths = [field.bounding_box()["width"] for field in phone.locator("[type=datetime-local]").all()]
        assert min(widths) > 220, path


def test_every_screen_names_the_company(cluster, phone):
    cluster.apply("{company: acme, jobs: [{name: backup, command: 'true'}]}", "--company", "acme")
    for path in (
        "",
        "jobs/",
        "job/?name=backup",
        "history/",
        "history/dead-letters/",
        "forecast/",
        "tokens/",
    ):
        phone.goto(f"/admin/c/acme/{path}")
        expect(phone.locator(".top").get_by_text("acme", exact=True)).to_be_in_viewport()
        assert overflowing(phone) == [], path
