"""A `public_url` with a path. tests/browser/test_under_a_path.py has the screens."""

import os

import pytest

from scheduler_project.config import load_config
from scheduler_project.config.hosts import path_prefix
from scheduler_project.processes.path_prefix import without_prefix


@pytest.mark.parametrize(
    ("url", "prefix"),
    [
        ("", ""),
        ("https://tools.example/", ""),
        ("https://tools.example//ops//agenda/", "/ops/agenda"),
        ("https://tools.example/execu%C3%A7%C3%B5es", "/execuções"),
    ],
)
def test_the_prefix_is_the_path_of_the_public_url(tmp_path, url, prefix):
    settings = {"AGENDA_HOME": str(tmp_path), "AGENDA_CONFIG": os.devnull, "AGENDA_PUBLIC_URL": url}
    assert path_prefix(load_config(settings)) == prefix


@pytest.mark.parametrize(
    "prefix", ["/agenda", "/a", "/ops/agenda", "/admin", "/admin/agenda", "/api", "/static"]
)
@pytest.mark.parametrize("route", ["/admin/", "/admin", "/admin/login/", "/api/v1/jobs", "/static/a.css"])
def test_a_route_is_found_with_the_prefix_and_without(prefix, route):
    assert without_prefix(prefix + route, prefix) == without_prefix(route, prefix) == route


def test_behind_a_tls_proxy_redirects_and_the_api_stay_under_the_path(make_site):
    site = make_site(AGENDA_BEHIND_TLS_PROXY="true", AGENDA_PUBLIC_URL="https://tools.example/execuções")
    prefix, proxied = "/execu%C3%A7%C3%B5es", {"Host": "tools.example", "X-Forwarded-Proto": "https"}
    site.wait_for_web(site.start("web"))
    token = site.json("tokens", "create", "reader", "--role", "viewer")["token"]

    for passed_on in (prefix, ""):

        def get(path, passed_on=passed_on, **headers):
            return site.get(passed_on + path, headers=proxied | headers)

        plain = site.get(f"{passed_on}/admin/login/?a=1", headers={"Host": "tools.example"})
        assert plain.headers["Location"] == f"https://tools.example{prefix}/admin/login/?a=1"
        for path in ("", "/", "/admin"):
            assert get(path).headers["Location"] == f"{prefix}/admin/"
        assert get("/admin/").headers["Location"].startswith(f"{prefix}/admin/login/?next=")
        login = get("/admin/login/")
        assert f"Path={prefix};" in login.headers["Set-Cookie"]
        assert f'"{prefix}/static/console/console.js"' in login.text
        assert get("/static/console/console.js").status_code == 200
        assert get("/api/v1/").headers["Location"] == f"{prefix}/api/v1/docs"
        assert get("/api/v1/jobs", Authorization=f"Bearer {token}").status_code == 200
        assert f"{prefix}/api/v1/jobs" in get("/api/v1/openapi.json").json()["paths"]
        assert f"{prefix}/api/v1/docs" in get("/api/v1/nothing").text
    assert site.get(f"{prefix}/metrics", headers=proxied).status_code == 404
