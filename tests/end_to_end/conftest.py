"""One running `agenda up` for each storage, shared by the tests of a module."""

import shutil
import uuid
from pathlib import Path

import pytest

from tests.conftest import SITES
from tests.support.remote import Remote
from tests.support.site import Site


def with_handlers(site, **env):
    shutil.copy(Path(__file__).with_name("handlers.py"), site.folder / "site_handlers.py")
    site.env.update(AGENDA_JOB_MODULES="site_handlers", AGENDA_STOP_GRACE="1", **env)
    return site


class Server(Remote):
    def __init__(self, site):
        super().__init__(site)
        self.site = site

    def define(self, **keys):
        name = f"job-{uuid.uuid4().hex[:8]}"
        self.apply({"jobs": [{"name": name, **keys}]})
        return name

    def begin(self, **keys):
        return self.run(self.define(**keys)).id

    def outcome(self, **keys):
        """The ended execution of a new job, with its output."""
        view = self.when(self.begin(**keys))
        view.output = self.logs(view.id)
        return view


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with (
        Site(postgres, AGENDA_CONCURRENCY=4, AGENDA_OUTPUT_LIMIT=10_000) as site,
        Server(with_handlers(site)) as remote,
    ):
        site.up()
        remote.set_secret("TOKEN", "t0p-s3cret")
        yield remote
        for noise in ("loop.failed", "WorkerLostError", "ForkPoolWorker", "SecurityWarning"):
            assert noise not in site.logs(last=0), site.logs()
        assert "t0p-s3cret" not in site.logs(last=0)


@pytest.fixture(autouse=True)
def _logs_on_failure(request, server):
    request.node.stash[SITES] = [server.site]
