"""The names under which the web server answers."""

import socket
from urllib.parse import unquote, urlsplit

from scheduler_project.config.schema import EVERY_INTERFACE, Config
from scheduler_project.config.values import bracketed


def allowed_hosts(config: Config) -> list[str]:
    named = list(config.allowed_hosts)
    if public_host := urlsplit(config.public_url).hostname:
        named.append(bracketed(public_host))
    if config.host in EVERY_INTERFACE and not named:
        # Opened to the network on purpose, under names that only the operator could tell us.
        return ["*"]
    return [*named, "localhost", "127.0.0.1", "[::1]", bracketed(config.host), socket.gethostname()]


def path_prefix(config: Config) -> str:
    """The path of `public_url`, decoded, as in "/tools/agenda". Empty if it has none."""
    # Without empty segments: a browser would take a link that begins with // for another host.
    return "".join(f"/{part}" for part in unquote(urlsplit(config.public_url).path).split("/") if part)


def trusted_origins(config: Config) -> list[str]:
    public = urlsplit(config.public_url)
    return [f"{public.scheme}://{public.netloc}"] if config.public_url else []
