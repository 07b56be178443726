import signal

import psutil
import pytest

from scheduler_project.processes.children import restart_delay
from tests.support.janitor import is_alive
from tests.support.ports import free_port
from tests.support.waiting import wait_until

ROLES = ("worker", "beat", "web")


def test_the_delay_doubles_while_a_role_dies_young_and_resets_once_it_lives():
    delays = [0.0]
    for _ in range(9):
        delays.append(restart_delay(delays[-1], lived=1))

    assert delays[1:] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
    assert restart_delay(30, lived=60) == 0.25


def test_roles_that_die_are_restarted_and_nothing_outlives_a_killed_supervisor(sqlite_site):
    site = sqlite_site
    up = site.up()
    roles = [up.child(role) for role in ROLES]
    killed = [*roles, *(child for role in roles for child in role.children(recursive=True))]

    for role in roles:
        role.kill()

    up.wait_for_log("role.started", count=2 * len(ROLES))
    wait_until(lambda: not any(map(is_alive, killed)))
    assert [role for role in ROLES if f"role.died role={role} status=-9" not in up.log] == []
    site.wait_for_worker(site.wait_for_web(up))

    site.apply("jobs: [{name: long, command: 'sleep 600 & echo $! > pid; wait'}]")
    site.cli("run", "long")
    pid_file = site.folder / "pid"
    command = psutil.Process(int(up.wait_until(lambda: pid_file.exists() and pid_file.read_text())))

    up.signal(signal.SIGKILL)

    wait_until(lambda: not up.tree() and not is_alive(command), message=lambda: f"left: {up.tree()}")


def test_a_faulty_job_module_is_one_message_and_starts_nothing(sqlite_site):
    sqlite_site.write("reports.py", "import a_missing_library")

    up = sqlite_site.cli("up", check=False, AGENDA_JOB_MODULES="reports")

    assert (up.returncode, up.stdout) == (78, "")
    (message,) = up.stderr.splitlines()
    assert "a_missing_library" in message
    assert "reports.py, line 1" in message


def test_a_role_that_refuses_to_run_stops_the_others(sqlite_site):
    # Only a role that builds its probes finds this fault.
    up = sqlite_site.start("up", AGENDA_PROBE_SQLITE=sqlite_site.url)

    assert up.wait(120) == 78
    assert "The probe sqlite has the name of one of Agenda's own" in up.log
    assert up.log.rstrip().endswith("refused to run, for the reason above, so Agenda has stopped.")
    assert up.log.count("role.started") == len(ROLES)
    assert "Traceback" not in up.log
    wait_until(lambda: not up.tree())


def test_the_supervisor_loads_neither_django_nor_the_settings(sqlite_site):
    sqlite_site.forks = False
    up = sqlite_site.start("up", "--no-web")
    up.wait_for_log("role.started")

    libraries = " ".join(mapped.path for mapped in psutil.Process(up.pid).memory_maps())

    assert "python" in libraries
    assert [name for name in ("pydantic", "psycopg", "_sqlite3", "_asyncio") if name in libraries] == []


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 1), (signal.SIGKILL, -9)]
)
def test_a_signal_ends_the_wait_for_the_database(make_site, number, status):
    site = make_site(migrated=False, DATABASE_URL=f"postgres://agenda@127.0.0.1:{free_port()}/agenda")
    up = site.start("up")
    up.wait_for_log("database.waiting")

    up.signal(number)

    assert up.wait() == status
    wait_until(lambda: not up.tree())
    assert "Traceback" not in up.log
    assert "role.started" not in up.log
