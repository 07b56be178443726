"""What Celery's connections are given for each `broker_url`. For real servers, see tests/cluster."""

import ssl

import pytest
from celery import Celery
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_project.broker_settings import task_queues, use_broker
from scheduler_project.config import ConfigError, load_config
from scheduler_project.config.broker_url import read_broker_url


def connection_for(url, *, adopted=False, **own_settings):
    app = Celery(set_as_current=False, fixups=[], changes=own_settings)
    use_broker(app, url, adopted=adopted)
    return app.connection_for_write()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("valkey://cache", ("cache", None, None, None, "0")),
        ("redis://ana:a;b%2Fc@[::1]:7/2", ("::1", 7, "ana", "a;b/c", "2")),
        ("redis://cache?db=4&password=p%26q&username=ana", ("cache", None, "ana", "p&q", "4")),
        ("sentinel://a:1;sentinel://:pw@b:2/3?master_name=m", ("a", 1, None, "pw", "3")),
        ("amqp://ana:pw@queue//", ("queue", None, "ana", "pw", "/")),
        ("amqp://ana:pw@queue:5/%2Fshop;amqp://other/x;", ("queue", 5, "ana", "pw", "/shop")),
    ],
)
def test_the_address_and_the_account(url, expected):
    made = connection_for(url)
    assert (made.hostname, made.port, made.userid, made.password, made.virtual_host) == expected


def test_options_get_their_types_and_the_apps_own_win():
    url = "redis://cache?socket_timeout=2.5&socket_keepalive=false&connect_timeout=9&visibility_timeout=60"
    made = connection_for(url, broker_transport_options={"visibility_timeout": 7200})
    assert made.connect_timeout == 9
    assert made.transport_options == {
        "socket_timeout": 2.5,
        "socket_connect_timeout": 5,
        "socket_keepalive": False,
        "visibility_timeout": 7200,
    }


@pytest.mark.parametrize(
    ("url", "own", "expected"),
    [
        ("redis://cache", None, False),
        ("valkeys://cache", None, {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}),
        ("rediss://cache", {"ssl_cert_reqs": 0}, {"ssl_cert_reqs": 0, "ssl_check_hostname": False}),
        ("amqps://queue", None, {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}),
        ("amqp://queue", True, {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}),
        ("amqps://queue", {"ca_certs": "ca.pem"}, {"ca_certs": "ca.pem"}),
        ("amqps://queue?ssl_cert_reqs=CERT_NONE", None, {"cert_reqs": ssl.CERT_NONE}),
    ],
)
def test_tls_is_verified_unless_told_otherwise(url, own, expected):
    assert connection_for(url, broker_use_ssl=own).clone().ssl == expected


def test_only_an_adopted_project_heeds_celerys_variables(monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_WRITE_URL", "redis://theirs")
    assert connection_for("redis://ours").hostname == "ours"
    assert connection_for("redis://ours", adopted=True).hostname == "theirs"
    monkeypatch.setenv("CELERY_BROKER_WRITE_URL", url := "valkey://ours?socket_timeout=5")
    assert connection_for(url, adopted=True).transport_cls == "redis"


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("redis://:hunter2@cache?hunter2=1", "unknown option; it may have .*socket_timeout"),
        ("redis://:hunter2@cache?socket_timeout=soon", "socket_timeout in the URL must be a number"),
        ("redis://:hunter2@cache?socket_timeout=nan", "socket_timeout in the URL must be a number"),
        ("rediss://:hunter2@cache?ssl_cert_reqs=maybe", "required or none"),
        ("amqp://a:hunter2@queue?socket_timeout=5", "unknown option"),
        ("redis://:hunter2@cache/first", "by number"),
        ("redis://:hunter2/x@cache", "percent-encoded"),
        ("sentinel://:hunter2@a;sentinel://b", "must name its master"),
        ("sentinel://:hunter2@a/1;sentinel://b/2?master_name=m", "must not differ"),
        ("redis://:hunter2@a;rediss://b", "same scheme"),
        ("unix://run/redis.sock", "a path and no host"),
    ],
)
def test_what_celery_could_not_use_is_refused_at_the_start(tmp_path, url, says):
    with pytest.raises(ConfigError, match=f"BROKER_URL.*{says}") as refusal:
        load_config({"AGENDA_HOME": str(tmp_path / "home"), "BROKER_URL": url})
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "home").exists()


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    scheme=st.sampled_from(["redis", "amqps", "unix", "sentinel"]),
    rest=st.lists(st.sampled_from([*"a1:@/?#[]%=&;,. é", "hunter2", "%ff", "?master_name=m", ";redis://"])),
)
def test_a_url_is_refused_in_our_own_words_or_kombu_takes_it(scheme, rest):
    url, refusal = f"{scheme}://{''.join(rest)}", "URL"
    try:
        read_broker_url(url)
    except ValueError as error:
        refusal = str(error)
    else:
        connection_for(url).maybe_switch_next()
    assert "URL" in refusal
    assert "hunter2" not in refusal


def test_every_password_is_a_secret(tmp_path):
    url = "sentinel://a;sentinel://:p%40ss@b?master_name=m&sentinel_password=other"
    assert {"p@ss", "p%40ss", "other"} <= load_config(
        {"AGENDA_HOME": str(tmp_path), "BROKER_URL": url}
    ).secrets


def test_the_queues_of_ordinary_tasks(tmp_path):
    def queues(**environ):
        return task_queues(load_config({"AGENDA_HOME": str(tmp_path), **environ}))

    assert queues() == ("celery",)
    assert queues(BROKER_URL="redis://cache") == ("agenda.tasks",)
    assert queues(AGENDA_TASK_QUEUES="mail, celery") == ("mail", "celery")
    with pytest.raises(ConfigError, match="cannot name a queue"):
        queues(AGENDA_TASK_QUEUES="agenda.tag.1")
