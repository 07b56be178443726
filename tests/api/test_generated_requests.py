"""Schemathesis against a web server with no worker or Beat, so nothing that it makes up is run or sent."""

import os
import subprocess

import httpx
import pytest

from tests.support.site import PROGRAMS

JOBS = """
    semaphores: {sync: 1}
    calendars: {sync: {country: BR}}
    jobs: [{name: sync, python: sync, triggers: [{cron: "0 3 * * *"}]}]
"""
# The web server itself sends a test alert, and probes a connection. Nor may the run revoke its own token.
CONFIG = """
    [[operations]]
    include-operation-id = ["send_test_alert", "set_secret"]
    enabled = false

    [[operations]]
    include-operation-id = "revoke_token"
    parameters = { "path.name" = "another" }
"""
# With names that exist, requests get past the lookup. What could take the job away is left out.
KNOWN_NAMES = """
    [parameters]
    "path.name" = "sync"
    "path.id" = 1

    [[operations]]
    include-operation-id = ["save_job", "delete_job", "delete_jobs", "apply_file"]
    enabled = false
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def fuzz(site, config, *options):
    web = site.start("web", AGENDA_API_RATE_LIMIT=10**6, MULTI_TENANT_ENABLED="true")
    token = site.cli("tokens", "create", "fuzz", "--superuser").stdout.strip()
    site.wait_for_web(web)
    with httpx.Client(
        base_url=f"{site.url}/api/v1",
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
        timeout=60,
    ) as api:
        api.post("/apply", content=JOBS).raise_for_status()
        api.post("/jobs/sync/run").raise_for_status()
        site.write("schemathesis.toml", config)
        done = subprocess.run(
            [
                *(PROGRAMS / "schemathesis", "run", f"{site.url}/api/v1/openapi.json", "--checks", CHECKS),
                *("--header", f"Authorization: Bearer {token}", "--generation-database", "none"),
                *("--suppress-health-check", "all", "--request-timeout", "120", "--no-color", *options),
            ],
            cwd=site.folder,
            env=site.env,
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        assert api.get("/me").status_code == 200
    assert (
        site.query("SELECT id FROM orchestration_delivery")
        == site.query("SELECT id FROM executors_secret WHERE is_connection")
        == []
    )


def test_no_generated_request_breaks_the_server_or_the_schema(postgres_site):
    fuzz(postgres_site, CONFIG, "--phases", "fuzzing", "--max-examples", "4", "--seed", "1")


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("names", ["", KNOWN_NAMES], ids=["any names", "known names"])
def test_a_long_run(site, names):
    examples = os.environ.get("AGENDA_TEST_EXAMPLES", "100")
    fuzz(site, names + CONFIG, "--phases", "examples,coverage,fuzzing", "--max-examples", examples)
