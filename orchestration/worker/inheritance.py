"""What runners and commands are given of the worker's own settings and environment."""

import os
import resource
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from executors.limits import Limits
from executors.presence import OwnBoot
from orchestration.running.launching import Inheritance
from orchestration.worker.messages import RunnerSettings

# Celery leaves these for its own children.
_CELERYS_OWN = ("CELERY_", "_MP_FORK_", "celery_dummy_proxy")


def of_commands() -> Inheritance:
    config = settings.AGENDA
    secret = {*config.secrets, config.database_url, config.broker_url}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in config.own_variables
        and not name.startswith(_CELERYS_OWN)
        # The exporters' headers hold keys, and there is a variable for each kind of signal.
        and not (name.startswith("OTEL_EXPORTER_") and name.endswith(("_HEADERS", "_CLIENT_KEY")))
        # A password that is also the account's name must not take USER away.
        and (value not in secret or name in ("USER", "LOGNAME"))
    }
    return Inheritance(Path.cwd(), environment, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def of_runners(boot: OwnBoot, limits: Limits) -> RunnerSettings:
    config = settings.AGENDA
    urls = map(urlsplit, (config.database_url, config.broker_url))
    # In output, a password is masked only as a URL has it: on its own it may well be an everyday word.
    logins = (f"{url.username}:{url.password}@" for url in urls if url.password)
    masked = tuple(
        filter(None, (config.secret_key, *config.old_secret_keys, config.oidc_client_secret, *logins))
    )
    return RunnerSettings(
        boot.id,
        boot.name,
        limits.concurrency,
        config.output_limit,
        config.stop_grace,
        masked,
        tuple(config.secrets),
    )
