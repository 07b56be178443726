"""The test rig itself: other tests trust it to hurt real servers and to leave nothing behind."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from django.contrib.auth.models import User

from tests.support import fork_server
from tests.support.environment import clean_environment
from tests.support.janitor import is_alive
from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


@pytest.mark.django_db(transaction=True)
def test_the_settings_name_the_database_that_the_tests_use(settings):
    User.objects.create(username="ana")

    assert User.objects.count() == 1
    assert settings.AGENDA.database_url.endswith(settings.DATABASES["default"]["NAME"])
    assert settings.AGENDA.broker_url == f"filesystem://{settings.AGENDA.home}/broker"


def test_a_killed_postgres_comes_back_with_its_data(own_postgres):
    own_postgres.execute("CREATE TABLE kept ()")
    own_postgres.kill()
    assert not own_postgres.answers()

    own_postgres.start().execute("SELECT FROM kept")


def test_the_proxy_holds_back_drops_and_restores(own_redis):
    with Proxy(own_redis.port) as proxy, socket.create_connection(("127.0.0.1", proxy.port)) as client:
        proxy.blackhole()
        client.sendall(b"PING\r\n")
        client.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.recv(100)

        proxy.restore()
        client.settimeout(60)
        assert client.recv(100) == b"+PONG\r\n"

        proxy.cut()
        assert client.recv(100) == b""
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", proxy.port))


def test_servers_and_folders_go_when_the_test_run_is_killed(tmp_path, pytestconfig):
    script = (
        "import signal; from tests.support.servers import Redis; server = Redis().start(); server.freeze();"
        "print(server.process.pid, server.folder, 'started', flush=True); signal.pause()"
    )
    run = Process([sys.executable, "-c", script], tmp_path / "log", cwd=pytestconfig.rootpath)
    run.wait_for_log("started")
    pid, folder, _ = run.log.split()
    server = psutil.Process(int(pid))

    run.signal(9)

    wait_until(lambda: not is_alive(server) and not Path(folder).exists())
    run.close()


def test_a_forked_command_cannot_be_told_from_one_that_was_started_afresh(tmp_path):
    script = tmp_path / "script"
    script.write_text(
        "import atexit, os, sys, time\n"
        "atexit.register(print, 'at the exit')\n"
        "print(sys.argv, os.getcwd(), os.environ.get('ONLY_HERE'), time.tzname, input())\n"
        "sys.exit('refused')\n"
    )
    for env in ({"ONLY_HERE": "1", "TZ": "America/Sao_Paulo"}, {}):
        options = {"cwd": tmp_path, "env": clean_environment() | env, "input": "ação\n", "timeout": 120}
        forked = fork_server.run([script, "word"], **options)
        afresh = subprocess.run([sys.executable, script, "word"], capture_output=True, text=True, **options)

        assert (forked.returncode, forked.stdout, forked.stderr) == (1, afresh.stdout, "refused\n")


def test_a_sites_logs_can_be_shown_after_it_has_closed(sqlite_site):
    process = sqlite_site.start("--version")
    wait_until(lambda: not process.running)
    said = process.log
    sqlite_site.close()
    assert not process.log_path.exists()
    assert said
    assert said in sqlite_site.logs()
