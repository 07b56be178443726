"""docker-compose.yml, the Dockerfile and the systemd unit. No container is built or run here."""

import configparser
import re
import secrets
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from scheduler_project.processes.supervisor import longest_stop
from tests.support.environment import clean_environment
from tests.support.migrated import admin_password_in
from tests.support.ports import free_port
from tests.support.servers import Redis, postgres_programs
from tests.support.site import PROGRAMS
from tests.support.waiting import wait_until
from triggers.schedules import parse_duration

ROOT = Path(__file__).parent.parent
COMPOSE = (ROOT / "docker-compose.yml").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()
UNIT = (ROOT / "deploy/agenda.service").read_text()
SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "AGENDA_SECRET_KEY")
EXECUTORS = ("executor-a", "executor-b")


def services(dot_env):
    """As Compose reads them: ${NAME:?why} must be set, and ${NAME:-default} need not."""

    def value(found):
        name, operator, default = found.groups()
        return dot_env[name] if operator == "?" else dot_env.get(name, default)

    return yaml.safe_load(re.sub(r"\$\{(\w+):([?-])([^}]*)\}", value, COMPOSE))["services"]


@pytest.fixture
def dot_env():
    return {name: secrets.token_hex(32) for name in SECRETS}


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(dot_env, secret):
    del dot_env[secret]

    with pytest.raises(KeyError, match=secret):
        services(dot_env)


def test_only_the_web_server_is_published_and_on_loopback(dot_env):
    published = {name: service["ports"] for name, service in services(dot_env).items() if "ports" in service}

    assert published == {"web": ["127.0.0.1:8000:8000"]}


def test_compose_and_systemd_wait_out_the_drain(dot_env, settings):
    unit = configparser.ConfigParser()
    unit.read_string(UNIT)
    graces = [services(dot_env)[name]["stop_grace_period"] for name in ("web", *EXECUTORS)]

    assert unit["Service"]["KillMode"] == "mixed"
    for grace in (*graces, unit["Service"]["TimeoutStopSec"]):
        assert parse_duration(grace).total_seconds() > longest_stop(settings.AGENDA)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "agenda.service"
    unit.write_text(UNIT.replace("/opt/agenda/bin", str(PROGRAMS)))

    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    assert "agenda.service" not in done.stderr
    assert done.returncode == 0


def test_the_image_gets_every_package_and_does_not_run_as_root():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    copied = re.findall(r"^!(\S+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)

    assert set(build["targets"]["wheel"]["packages"]) <= set(copied)
    assert re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE) == ["10001"]


class Container:
    """A service as a process: the image's environment and its own, with this machine's addresses."""

    def __init__(self, name, service, site):
        self.site, self.service = site, service
        self._addresses = {
            "postgres:5432/agenda": site.database_url.partition("@")[2],
            "redis:6379": f"127.0.0.1:{site.redis.port}",
            "0.0.0.0": "127.0.0.1",
            "/var/lib/agenda": site.folder / name,
            "5432": site.postgres.port,
            "6379": site.redis.port,
            "8000": free_port(),
            "4007": free_port(),
        }
        image = dict(re.findall(r"^ENV (?!PATH=)(\w+)=(\S+)$", DOCKERFILE, re.MULTILINE))
        env = {**image, "HEALTH_PORT": "4007", **service["environment"], "READYZ_DRAIN_DELAY_SEC": "1"}
        self.env = clean_environment() | {key: self._here(value) for key, value in env.items()}

    def start(self):
        program, *args = self.service["command"]
        self.site.env = self.env
        return self.site.start(*args, program=program)

    def is_healthy(self):
        _, program, *args = self.service["healthcheck"]["test"]
        program = {"python": sys.executable, "pg_isready": postgres_programs() / program}.get(
            program, program
        )
        done = subprocess.run([program, *map(self._here, args)], env=self.env, capture_output=True)
        return done.returncode == 0

    def _here(self, text):
        known = "|".join(map(re.escape, self._addresses))
        return re.sub(rf"(?<!\w)(?:{known})(?!\w)", lambda found: str(self._addresses[found[0]]), text)


def test_the_services_form_a_cluster_that_runs_a_job_and_stops_cleanly(dot_env, postgres, make_site):
    with Redis(password=dot_env["REDIS_PASSWORD"]) as redis:
        site = make_site(postgres, redis=redis, migrated=False)
        containers = {name: Container(name, service, site) for name, service in services(dot_env).items()}
        servers = [containers[name] for name in ("web", *EXECUTORS)]
        assert containers["postgres"].is_healthy()
        assert containers["redis"].is_healthy()
        assert not any(server.is_healthy() for server in servers)

        migrate = containers["migrate"].start()
        assert migrate.wait(120) == 0
        assert admin_password_in(migrate.log)
        processes = [server.start() for server in servers]
        for server in servers:
            wait_until(server.is_healthy, 120, interval=0.5)

        site.env = containers["web"].env
        found = {row["name"]: (row["uuid"], row["status"]) for row in site.json("executors")}
        assert found == {name: (containers[name].env["AGENDA_EXECUTOR_UUID"], "ONLINE") for name in EXECUTORS}
        site.apply("tags: {B: executor-b}\njobs: [{name: where, command: 'echo $JOB_EXECUTOR', tags: [B]}]")
        site.cli("run", "where", "--wait")

        for process in processes:
            process.signal()
        assert [process.wait() for process in processes] == [0, 0, 0]
        assert not [secret for secret in dot_env.values() if secret in site.logs()]
