"""The installation whose database is kept: the same settings when it is made and when it is upgraded."""

import json
from pathlib import Path

DATABASES = Path(__file__).parent / "databases"
SETTINGS = {
    "AGENDA_SECRET_KEY": "a-throwaway-key-that-the-kept-databases-need-and-so-never-changes",
    "AGENDA_EXECUTOR_UUID": "00000000-0000-4000-8000-00000000000a",
    "AGENDA_JOB_MODULES": "tests.upgrade.handlers",
    # Nobody signs in, so nothing is ever sent there.
    "AGENDA_OIDC_ISSUER": "https://sso.example",
    "AGENDA_OIDC_CLIENT_ID": "agenda",
    "PYTHONPATH": Path(__file__).parents[2],
}


def ask(site, expression):
    """The value of an expression over the functions of `inside`."""
    code = f"import json; from tests.upgrade import inside; print(json.dumps({expression}))"
    return json.loads(site.cli("manage", "shell", "--no-imports", "--command", code).stdout)
