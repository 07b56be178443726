import json
from itertools import count

import pytest

from scheduler_project.facade import Scheduler


@pytest.fixture
def caller(db, client):
    """`caller("operator")` makes a token, and gives a function that calls the API with it."""
    numbers = count(1)

    def make(role="admin", *, of=None, token=None, **rights):
        token = token or Scheduler(of).create_token(f"caller-{next(numbers)}", role, **rights).token

        def call(method, path, body=None, **headers):
            content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return client.generic(
                method,
                f"/api/v1{path}",
                content,
                "application/json",
                headers={"Authorization": f"Bearer {token}", **named},
            )

        return call

    return make


@pytest.fixture
def api(caller):
    return caller("admin", server_access=True)
