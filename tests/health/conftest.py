import os
import socket
import subprocess
import sys
import textwrap
import threading

import httpx
import pytest

from health import probes
from health.endpoints import Health
from tests.support.certificates import self_signed


@pytest.fixture
def patient(monkeypatch):
    """Deadlines that a loaded machine keeps, for tests that are not about deadlines."""
    monkeypatch.setattr(probes, "FAST_DEADLINE", 30)
    monkeypatch.setattr(probes, "DEFAULT_DEADLINE", 30)


@pytest.fixture
def hasty(monkeypatch):
    """Deadlines short enough to miss many times."""
    monkeypatch.setattr(probes, "FAST_DEADLINE", 0.05)
    monkeypatch.setattr(probes, "DEFAULT_DEADLINE", 0.05)


@pytest.fixture
def thaw():
    """What a frozen call waits for."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def silent_port():
    """Completes the TCP handshake and never says a word, like a frozen server."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def refusing_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


def make_health(*its_probes, draining=lambda: False, **options):
    return Health(lambda: its_probes, version="1.2.3", deployment_mode="local", draining=draining, **options)


def client_of(health, application=None):
    return httpx.Client(transport=httpx.WSGITransport(health.wsgi(application)), base_url="http://anything")


def run_script(source, *arguments, **environment):
    """Run Python in a new process, for what is decided once a process. Returns what it printed."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "DJANGO_", "PROMETHEUS_"))
    }
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
