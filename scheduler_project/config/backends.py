"""Django's authentication backends, as `password_login` calls for."""

from collections.abc import Iterable

from scheduler_project.config.schema import Config

WITHOUT_PASSWORD = "scheduler_project.console.backend.WithoutPassword"
_LIMIT_ON_FAILURES = "axes.backends.AxesStandaloneBackend"


def authentication_backends(config: Config, for_passwords: Iterable[str]) -> list[str]:
    """Django ends a session whose backend is not listed, so passwords take their sessions with them."""
    checking = for_passwords if config.password_login else ()
    return list(dict.fromkeys([_LIMIT_ON_FAILURES, *checking, WITHOUT_PASSWORD]))
