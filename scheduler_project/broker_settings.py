"""Celery's settings for the broker that `broker_url` names."""

import os
import ssl
from collections.abc import Mapping
from typing import Any

from celery import Celery
from kombu import Connection
from kombu.transport import TRANSPORT_ALIASES

from scheduler_project.config import Config
from scheduler_project.config.broker_url import TRANSPORT_OPTIONS, Broker, read_broker_url

OWN_QUEUE = "agenda.tasks"
CELERYS_QUEUE = "celery"

_REDIS_DEFAULTS = {"socket_timeout": 5, "socket_connect_timeout": 5, "socket_keepalive": True}
# Short, since a Sentinel that does not answer only delays the question to the next one.
_SENTINEL_DEFAULTS = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5, "retry": None}
# Celery prefers each of these to an app's own settings.
_URL_VARIABLES = ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL")


def use_broker(app: Celery, url: str, *, adopted: bool) -> None:
    """The app's own transport and TLS options hold. Only an adopted project heeds Celery's variables."""
    conf = app.conf
    if url.startswith("filesystem:"):
        settings = _for_a_folder(url.removeprefix("filesystem://"))
    else:
        settings = _for_a_server(read_broker_url(url), conf.broker_transport_options, conf.broker_use_ssl)
    conf.update(settings)

    def connection(asked_for: Any, *args: Any, **options: Any) -> Connection:
        replaced = [url] if adopted else [url, *filter(None, map(os.environ.get, _URL_VARIABLES))]
        return Connection(settings["broker_url"] if asked_for in replaced else asked_for, *args, **options)

    vars(app.amqp)["Connection"] = connection


def task_queues(config: Config) -> tuple[str, ...]:
    """Those of a standalone Agenda's ordinary tasks, which it sends to the first."""
    # A folder is shared with no other app, and may hold tasks from version 0.1.0.
    return config.task_queues or (
        CELERYS_QUEUE if config.broker_url.startswith("filesystem:") else OWN_QUEUE,
    )


def use_own_queues(app: Celery, config: Config) -> None:
    """Keeps a standalone Agenda's hands off the tasks of another Celery app on the same broker."""
    queues = task_queues(config)
    app.conf.update(
        task_default_queue=queues[0],
        task_queues={name: {"exchange": name, "routing_key": name} for name in queues},
    )
    if CELERYS_QUEUE not in queues and not config.broker_url.startswith(("amqp", "filesystem")):
        # On Redis, a worker hands out again whatever it finds under these keys, by its own timeout.
        keys = {f"{key}_key": f"agenda.{key}" for key in ("unacked", "unacked_index", "unacked_mutex")}
        app.conf.broker_transport_options = {**app.conf.broker_transport_options, **keys}


def _for_a_folder(folder: str) -> dict[str, Any]:
    folders = {"data_folder_in": folder, "data_folder_out": folder, "control_folder": f"{folder}/control"}
    return {
        "broker_url": "filesystem://localhost",  # Without a host, kombu logs a warning.
        "broker_transport": "orchestration.transport:Transport",
        "broker_transport_options": {**folders, "polling_interval": 0.02},
    }


def _for_a_server(broker: Broker, own_options: Mapping[str, Any], own_tls: object) -> dict[str, Any]:
    given, tls = broker.options, _tls_options(broker, own_tls)
    options: dict[str, Any] = {} if broker.kind == "amqp" else dict(_REDIS_DEFAULTS)
    options |= {name: given[name] for name in (*TRANSPORT_OPTIONS, "master_name") if name in given}
    options |= own_options
    if broker.kind == "sentinel":
        options["sentinel_kwargs"] = {
            **_SENTINEL_DEFAULTS,
            **({"ssl": True, **tls} if broker.tls else {}),
            **{name: given.get(f"sentinel_{name}") for name in ("username", "password")},
            **(own_options.get("sentinel_kwargs") or {}),
        }
    url = broker.url
    if broker.kind == "amqp" and tls:
        # By the scheme, since kombu forgets `broker_transport` when it moves on to the next server.
        TRANSPORT_ALIASES["amqps"] = "orchestration.transport:AmqpsTransport"
        url = url.replace("amqp://", "amqps://")
    names = {"connect_timeout": "broker_connection_timeout", "heartbeat": "broker_heartbeat"}
    return {
        "broker_url": url,
        "broker_transport_options": options,
        "broker_use_ssl": tls or False,
        **{setting: given[name] for name, setting in names.items() if name in given},
    }


def _tls_options(broker: Broker, own: object) -> dict[str, Any]:
    """Certificates and host names are verified, unless the URL or the app's `broker_use_ssl` says not to."""
    if not (broker.tls or own):
        return {}
    given = {name: value for name, value in broker.options.items() if name.startswith("ssl_")}
    own = own if isinstance(own, dict) else {}
    if broker.kind != "amqp":
        options = {"ssl_cert_reqs": ssl.CERT_REQUIRED, **own, **given}
        verified = options["ssl_cert_reqs"] not in (ssl.CERT_NONE, "none", None)
        return options | {"ssl_check_hostname": verified and options.get("ssl_check_hostname", True)}
    check_hostname = given.pop("ssl_check_hostname", not own)
    options = {"cert_reqs": ssl.CERT_REQUIRED} if not own else dict(own)
    options |= {name.removeprefix("ssl_"): value for name, value in given.items()}
    if check_hostname and options.get("cert_reqs") != ssl.CERT_NONE:
        options["server_hostname"] = None  # That of whichever of the URL's servers is being tried.
    return options
