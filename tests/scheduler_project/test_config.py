import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_project.config import Config, ConfigError, load_config
from scheduler_project.config.database import database_settings
from scheduler_project.config.hosts import allowed_hosts
from scheduler_project.config.schema import VARIABLES

PASSWORD = "hunter2hunter2"
CLEAN = """[scheduler]
# Servidor de produção
executor_name = São Paulo
ping_interval = 1.5
multi_tenant_enabled = true
timezone = America/Sao_Paulo
job_modules = reports.jobs, billing
"""
HA = {
    "AGENDA_HA_ENABLED": "true",
    "DATABASE_URL": "postgres://agenda@localhost/agenda",
    "BROKER_URL": "redis://localhost",
    "AGENDA_SECRET_KEY": PASSWORD,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load(folder):
    def load(ini=None, **environ):
        if ini is not None:
            (folder / "config.ini").write_bytes(ini if isinstance(ini, bytes) else ini.encode())
        return load_config(environ)

    return load


@pytest.fixture
def refusal(load, folder):
    def refusal(ini=None, **environ):
        with pytest.raises(ConfigError) as caught:
            load(ini, **environ)
        assert not (folder / ".agenda").exists()
        assert PASSWORD not in str(caught.value)
        return str(caught.value)

    return refusal


def test_with_nothing_set_all_is_private_in_home_and_on_loopback(load, folder):
    config = load()

    assert config.database_url == f"sqlite:///{folder}/.agenda/agenda.sqlite3"
    assert config.broker_url == f"filesystem://{folder}/.agenda/broker"
    assert (config.host, config.port, config.health_port) == ("127.0.0.1", 8000, 4007)
    made = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (config.home, *config.home.iterdir())}
    assert made == {
        ".agenda": 0o700,
        "broker": 0o700,
        "agenda.sqlite3": 0o600,
        "secret_key": 0o600,
        "executor_uuid": 0o600,
    }


def test_processes_that_start_together_get_the_same_key_and_uuid(load):
    with ThreadPoolExecutor(8) as pool:
        configs = list(pool.map(lambda _: load(), range(8)))

    assert len({(config.secret_key, config.executor_uuid) for config in [*configs, load()]}) == 1


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace("\nping", "\n    ping"),
        CLEAN.replace(" = ", "="),
        CLEAN.replace(" = ", "\xa0=\xa0"),
        CLEAN.replace("[scheduler]", "[ Scheduler ]").replace("ping_interval", "PING_INTERVAL"),
        CLEAN.replace("true", "Yes").replace("America/Sao_Paulo", "america/sao_paulo"),
        CLEAN.replace("São Paulo", '"São Paulo"').replace("1.5", "'1.5'"),
        CLEAN.replace("1.5", "1500ms  # a comment").replace("true", "true ; another"),
        CLEAN.replace("billing", "billing, billing,"),
        CLEAN.replace("executor_name", "com.gicbrasil.framework.executor.name"),
        CLEAN.replace("multi_tenant_enabled", "multi-tenant.enabled"),
        CLEAN + "concurrency =\n[flake8]\nmax-line-length = 100\n",
    ],
    ids=range(16),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    config = load(saved)

    assert config == load(CLEAN)
    assert (config.executor_name, config.ping_interval) == ("São Paulo", 1.5)
    assert (config.multi_tenant_enabled, config.job_modules) == (True, ("reports.jobs", "billing"))


@pytest.mark.parametrize(
    ("ini", "says"),
    [
        (CLEAN.encode("cp1252"), "is not UTF-8 text"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
        (f"secret_key = {PASSWORD}", r"line 1: settings go under a \[scheduler\] line"),
        ("[sheduler]", r"Did you mean \[scheduler\]"),
        ("[scheduler]\n[scheduler]", "line 2: .* appears twice"),
        ("[scheduler]\nconcurency = 2", "concurency in .*config.ini is not .* Did you mean concurrency"),
        ("[scheduler]\nAGENDA_CONCURRENCY = 2", "Did you mean concurrency"),
        ("[scheduler]\nhome = a\nhome = b", "line 3: home is set twice"),
        ("[scheduler]\nha_enabled = no\nha.enabled = no", "sets ha_enabled twice"),
        (f"[scheduler]\nsecret_key {PASSWORD}", "line 2: write each setting as key = value"),
        (f"[scheduler]\ndatabase_url: postgres://a:{PASSWORD}@db/a?x=1", "write database_url = value"),
        ("[scheduler]\nping.interval = 1,5", r"ping.interval in .* \(the setting ping_interval\) is wrong"),
        ("[probes]\n2nd = redis://localhost", "a probe's name is letters"),
        (f"[probes]\nerp = ftp://a:{PASSWORD}@erp", "erp in .* must start with one of"),
    ],
    ids=range(14),
)
def test_a_faulty_file_is_refused_with_the_cause(refusal, ini, says):
    assert re.search(says, refusal(ini))


@pytest.mark.parametrize(
    ("variable", "value", "says"),
    [
        ("AGENDA_CONCURRENCY", "0", "greater than or equal to 1"),
        ("AGENDA_CONCURENCY", "2", "Did you mean AGENDA_CONCURRENCY"),
        ("AGENDA_DATABASE_URL", PASSWORD, "Did you mean DATABASE_URL"),
        ("AGENDA_HA_ENABLED", "perhaps", "valid boolean"),
        ("AGENDA_EXECUTOR_UUID", "server-a", "valid UUID"),
        ("AGENDA_TIMEZONE", "America/Sao_Paolo", "America/Sao_Paulo"),
        ("AGENDA_JOB_MODULES", "reports/jobs.py", "write reports.jobs"),
        ("AGENDA_SYNC_INTERVAL", "soon", "is not a duration"),
        ("AGENDA_PING_INTERVAL", "0", "greater than 0"),
        ("SERVER_ADDRESS", "8000", "host:port"),
        ("HEALTH_PORT", "70000", "65535"),
        ("DATABASE_URL", f"mysql://a:{PASSWORD}@db/a", "must start with one of"),
        ("DATABASE_URL", f"postgres://a:{PASSWORD}/x@db/a", "percent-encode"),
        ("DATABASE_URL", "sqlite:///:memory:", "needs a file"),
        ("BROKER_URL", f"redis:/:{PASSWORD}@localhost", "must start with one of"),
    ],
)
def test_a_wrong_variable_is_refused_by_name(refusal, variable, value, says):
    message = refusal(**{variable: value})

    assert message.startswith(variable)
    assert says in message


@pytest.mark.parametrize(
    ("environ", "says"),
    [
        ({"AGENDA_PING_INTERVAL": "60"}, "handover_after (5 s) must be longer than ping_interval (60 s)"),
        ({"AGENDA_OFFLINE_AFTER": "4"}, "offline_after (4 s) must be at least handover_after"),
        (HA | {"DATABASE_URL": ""}, "needs PostgreSQL"),
        (HA | {"BROKER_URL": ""}, "needs Redis or RabbitMQ"),
        (HA | {"AGENDA_SECRET_KEY": ""}, "needs the same secret_key"),
        ({"AGENDA_CONFIG": "absent.ini"}, "absent.ini: No such file"),
        ({"AGENDA_HOME": "/dev/null/home"}, "Set home (AGENDA_HOME)"),
    ],
)
def test_settings_that_cannot_work_are_refused(refusal, environ, says):
    assert says in refusal(**environ)


def test_the_classic_timings_are_accepted_and_ha_makes_up_no_uuid(load):
    config = load(**HA, AGENDA_PING_INTERVAL="1m", AGENDA_HANDOVER_AFTER="2m")

    assert (config.ping_interval, config.handover_after, config.offline_after) == (60, 120, 120)
    assert config.executor_uuid is None


def test_the_environment_wins_and_what_kubernetes_adds_is_ignored(load):
    ini = "[scheduler]\nconcurrency = 2\nhealth_port = 4100"
    config = load(
        ini, AGENDA_CONCURRENCY=" 8 ", HEALTH_PORT="", AGENDA_PORT="tcp://x", AGENDA_SERVICE_HOST="x"
    )

    assert (config.concurrency, config.health_port) == (8, 4100)


def test_home_in_a_named_file_is_relative_to_that_file(load, folder):
    (folder / "etc").mkdir()
    (folder / "etc/agenda.ini").write_text("[scheduler]\nhome = dados 100%")

    config = load("[scheduler]\nnot_read = 1", AGENDA_CONFIG="etc/agenda.ini")

    assert database_settings(config)["NAME"] == str(folder / "etc/dados 100%/agenda.sqlite3")


@pytest.mark.parametrize("typed", ["0", "0.2", "-5"])
def test_a_drain_delay_under_a_second_is_a_second(load, typed):
    assert load(READYZ_DRAIN_DELAY_SEC=typed).readyz_drain_delay_sec == 1


def test_secrets_are_known_as_such_and_never_shown(load):
    config = load(
        AGENDA_SECRET_KEY="key-now",
        AGENDA_OLD_SECRET_KEYS="key-before",
        DATABASE_URL="postgres://a:p%40ss@db/a",
        BROKER_URL="redis://:broker-pass@localhost",
        AGENDA_PROBE_ERP="https://a:probe-pass@erp",
    )

    assert config.secrets == {"key-now", "key-before", "p%40ss", "p@ss", "broker-pass", "probe-pass"}
    assert not [secret for secret in config.secrets if secret in f"{config} {config!r}"]
    assert {"AGENDA_SECRET_KEY", "DATABASE_URL", "BROKER_URL", "AGENDA_PROBE_ERP"} <= config.own_variables


def test_any_host_name_is_answered_only_when_open_to_the_network_under_no_name(load):
    assert "*" not in allowed_hosts(load())
    assert allowed_hosts(load(SERVER_ADDRESS=":80")) == ["*"]
    public = load(SERVER_ADDRESS=":80", AGENDA_PUBLIC_URL="https://agenda.example/")
    assert allowed_hosts(public)[:2] == ["agenda.example", "localhost"]
    assert public.browser_url == "https://agenda.example"
    assert load(SERVER_ADDRESS="[::1]:80").browser_url == "http://[::1]:80"


def test_any_value_is_either_taken_or_refused_in_words(load):
    paths = {"home", "broker_url"}  # These would make folders.

    @settings(derandomize=True, deadline=None, database=None, max_examples=200)
    @given(
        st.sampled_from(sorted(VARIABLES.keys() - paths)),
        st.sampled_from(["", "postgres://", "http://", "-", "1"]),
        st.text(st.characters(codec="utf-8"), max_size=12),
    )
    def check(key, start, rest):
        try:
            outcome = load(f"[scheduler]\n{key} = {start}{rest}")
        except ConfigError as error:
            outcome = str(error)
        assert isinstance(outcome, Config) or "config.ini" in outcome or key in outcome

    check()


@pytest.mark.parametrize("ending", ["", "/", "/.well-known/openid-configuration"])
def test_an_issuer_is_taken_as_providers_show_it(load, ending):
    config = load(
        AGENDA_OIDC_ISSUER=f"https://sso.example.com/realms/main{ending}",
        AGENDA_OIDC_CLIENT_ID="agenda",
        AGENDA_OIDC_CLIENT_SECRET=PASSWORD,
        AGENDA_OIDC_SCOPES="openid profile, groups",
    )

    assert config.oidc_issuer == "https://sso.example.com/realms/main"
    assert config.oidc_scopes == ("openid", "profile", "groups")
    assert PASSWORD in config.secrets
    assert PASSWORD not in repr(config)


@pytest.mark.parametrize(
    ("issuer", "client", "said"),
    [
        ("", "agenda", "also needs oidc_issuer"),
        ("https://sso.example.com", "", "also needs oidc_client_id"),
        ("sso.example.com", "agenda", "must start with"),
        ("http://sso.example.com", "agenda", "must start with https://"),
        (f"https://agenda:{PASSWORD}@sso.example.com", "agenda", "has no user"),
    ],
)
def test_an_identity_provider_needs_a_safe_issuer_and_a_client(refusal, issuer, client, said):
    settings = {"AGENDA_OIDC_ISSUER": issuer, "AGENDA_OIDC_CLIENT_ID": client}

    assert said in refusal(**settings, AGENDA_OIDC_CLIENT_SECRET=PASSWORD)


def test_the_example_has_every_setting_with_its_true_default(load, pytestconfig):
    example = (pytestconfig.rootpath / "config.example.ini").read_text()
    assert set(re.findall(r"^;(\w+) =", example.partition("[probes]")[0], re.MULTILINE)) == set(VARIABLES)

    defaults = [paragraph for paragraph in example.split("\n\n") if "Default:" not in paragraph]
    assert load("\n".join(defaults).replace("\n;", "\n")) == load(example) == load("")
    assert load(example.replace("\n;", "\n")).probes


def test_the_manual_has_every_setting_with_its_variable(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/settings.md").read_text()

    assert dict(re.findall(r"^\| `(\w+)` \| `([A-Z_]+)` \|", manual, re.MULTILINE)) == VARIABLES
