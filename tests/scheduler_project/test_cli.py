"""The root of the `agenda` command: finding commands, and failing with one message."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import psycopg
import pytest
import redis
from click.testing import CliRunner

from executors.errors import NotFound
from scheduler_project.cli import COMMANDS, main
from scheduler_project.cli.failures import failure_for
from tests.support.ports import free_port


def agenda(*args):
    return CliRunner().invoke(main, args)


def message_when(action):
    try:
        action()
    except Exception as error:
        return failure_for(error).message
    pytest.fail("nothing was raised")


def test_help_lists_every_command_and_the_version_is_the_packages():
    listed = agenda("--help").output.partition("Commands:")[2]

    assert [name for name in COMMANDS if f"\n  {name} " not in listed] == []
    assert agenda("--version").output == f"agenda {version('agenda-scheduler')}\n"


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["migarte"], "No such command 'migarte'. Did you mean 'migrate'?"),
        (["UP"], "Did you mean 'up'?"),
        (["up", "--config"], "Option '--config' requires an argument"),
        (["up", "--noweb"], "--no-web"),
    ],
)
def test_a_slip_of_the_hand_gets_a_hint(args, says):
    result = agenda(*args)

    assert result.exit_code == 2
    assert says in result.stderr


def test_every_command_shows_its_help_whatever_the_settings_and_makes_nothing(make_site):
    site = make_site(migrated=False, AGENDA_CONCURRENCY="many")
    site.program = sys.executable
    names = [name for name in COMMANDS if name != "manage"]  # Its help is Django's.
    script = "from scheduler_project.cli import *\nfor n in %r: main([n, '--help'], 'agenda', None, False)"

    shown = site.cli("-c", script % names).stdout

    assert [name for name in names if f"Usage: agenda {name} " not in shown] == []
    assert list(site.folder.iterdir()) == []


def test_a_wrong_setting_in_the_named_file_stops_the_start(make_site):
    site = make_site(migrated=False)
    path = site.write("etc/agenda.ini", "[scheduler]\nconcurency = 2")

    done = site.cli("up", "--config", "etc/agenda.ini", check=False)

    assert (done.returncode, done.stdout) == (78, "")
    assert done.stderr == f"Error: concurency in {path} is not a setting. Did you mean concurrency?\n"


def test_another_projects_settings_module_is_named_as_the_cause(make_site):
    done = make_site(migrated=False).cli("migrate", check=False, DJANGO_SETTINGS_MODULE="shop.settings")

    assert done.returncode == 78
    assert done.stderr.startswith("Error: DJANGO_SETTINGS_MODULE names shop.settings")


def test_a_database_that_is_down_is_one_line_without_its_password(make_site):
    url = f"postgres://agenda:hunter2@127.0.0.1:{free_port()}/agenda"

    done = make_site(migrated=False).cli("migrate", check=False, DATABASE_URL=url)

    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("Error: Cannot reach the database")
    assert "hunter2" not in line


def test_results_go_to_standard_output_and_logs_to_standard_error_as_asked(sqlite_site):
    script = "import logging; logging.getLogger('shop').info('order.sent', extra={'n': 1}); print('result')"

    done = sqlite_site.cli("manage", "shell", "-v", "0", "-c", script, AGENDA_LOG_FORMAT="JSON")

    assert done.stdout == "result\n"
    assert [(line["event"], line["n"]) for line in map(json.loads, done.stderr.splitlines())] == [
        ("order.sent", 1)
    ]


@pytest.mark.parametrize(("command", "url"), [("jobs", None), ("run a", None), ("jobs", "sqlite:///own.db")])
def test_in_the_wrong_folder_it_says_so_and_leaves_nothing(command, url, make_site):
    site = make_site(migrated=False, AGENDA_HOME=None, DATABASE_URL=url)

    done = site.cli(*command.split(), check=False)

    path = site.folder / ("own.db" if url else ".agenda/agenda.sqlite3")
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: The database {path} does not exist. Go to the folder")
    assert list(site.folder.iterdir()) == []


def test_reload_looks_only_for_a_running_server_and_leaves_nothing(make_site):
    """Its caller may not have the DATABASE_URL with which that server was started."""
    site = make_site(migrated=False, AGENDA_HOME=None)
    needs_postgres = site.write("config.ini", "[scheduler]\nha_enabled = true")
    assert "No `agenda up` is running with the home" in site.cli("reload", check=False).stderr
    assert list(site.folder.iterdir()) == [needs_postgres]


def test_a_database_that_was_never_migrated_is_named(make_site):
    site = make_site(migrated=False)
    site.cli("manage", "check")
    assert f"{site.home}/agenda.sqlite3 is empty. Go to the folder" in site.cli("jobs", check=False).stderr


@pytest.mark.django_db
def test_missing_tables_point_to_migrate(postgres):
    advice = "not set up for this version of Agenda. Run `agenda migrate`"
    with closing(sqlite3.connect(":memory:")) as empty:
        assert advice in message_when(lambda: empty.execute("SELECT * FROM absent"))
    assert advice in message_when(lambda: postgres.execute("SELECT * FROM absent"))


def test_a_damaged_database_and_an_absent_broker_are_worded(tmp_path):
    (tmp_path / "damaged").write_text("not a database " * 100)
    with closing(sqlite3.connect(tmp_path / "damaged")) as damaged:
        assert "Cannot use the database" in message_when(lambda: damaged.execute("SELECT * FROM any"))
    assert "BROKER_URL" in message_when(redis.Redis.from_url(f"redis://127.0.0.1:{free_port()}").ping)


def test_a_refusal_is_its_own_message_and_a_bug_keeps_its_traceback():
    assert failure_for(NotFound("No job 'x'.")).message == "No job 'x'."
    assert failure_for(KeyError("x")) is None
    assert failure_for(psycopg.errors.SyntaxError("x")) is None


def test_the_everyday_commands_work_without_loading_what_is_slow(sqlite_site):
    script = """
import sys
from scheduler_project.cli import main
for command in ("jobs", "history", "executors", "semaphores", "audit", "approvals", "companies", "hold"):
    assert not main([command], standalone_mode=False)
print("\\0", *sys.modules)
"""
    site = sqlite_site
    site.cli("migrate")
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=site.folder, env=site.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    loaded = set(done.stdout.partition("\0")[2].split())
    slow = {"aiohttp", "apprise", "celery.worker", "django_celery_beat", "holidays", "ninja", "redis"}
    slow |= {"opentelemetry.sdk", "prometheus_client", "rich.console", "scheduler_project.console.site"}
    assert "scheduler_project.facade" in loaded
    assert loaded & slow == set()
