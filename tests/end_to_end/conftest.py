"""One running `agenda up` for each storage, shared by the tests of a module."""

import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.conftest import SITES
from tests.support.janitor import is_alive
from tests.support.remote import Remote
from tests.support.site import Site
from tests.support.waiting import wait_until


def with_handlers(site, **env):
    shutil.copy(Path(__file__).with_name("handlers.py"), site.folder / "site_handlers.py")
    site.env.update(
        AGENDA_JOB_MODULES="site_handlers",
        AGENDA_STOP_GRACE="1",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="key=k",
        **env,
    )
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

    @property
    def worker(self):
        return self.site.processes[0].child("worker")

    def processes_of(self, execution_id):
        """Those that the run names in a line of its output, as in "pids 12 13"."""
        return [psutil.Process(pid) for pid in self._pids_of(execution_id)]

    def any_alive(self, execution_id):
        with suppress(psutil.NoSuchProcess):
            return any(map(is_alive, self.processes_of(execution_id)))
        return False

    def _pids_of(self, execution_id):
        line = wait_until(lambda: re.search(r"pids ([\d ]+)\n", self.logs(execution_id)))
        return map(int, line[1].split())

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
        for noise in (
            "loop.failed",
            "WorkerLostError",
            "ForkPoolWorker",
            "SecurityWarning",
            "event_loop.failed",
        ):
            assert noise not in site.logs(last=0), site.logs()
        assert "t0p-s3cret" not in site.logs(last=0)


@pytest.fixture(autouse=True)
def _logs_on_failure(request, server):
    request.node.stash[SITES] = [server.site]
