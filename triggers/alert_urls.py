"""The apprise service behind an alert's URL."""

import logging
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from health.phrases import phrase
from triggers.specs.alert import checked_url

if TYPE_CHECKING:
    from apprise import NotifyBase


def service_and_host(url: str) -> str:
    """Such as "JSON, hooks.example.com". In many services' URLs a token stands in place of the host."""
    service = service_for(url)
    templates: tuple[str, ...] = service.templates
    names_a_host = ["{host}" in template for template in templates]
    host = ""
    if url.strip().lower().startswith(("http://", "https://")):
        host = urlsplit(url.strip()).hostname or ""
    elif any(names_a_host) and (all(names_a_host) or "." in service.host):
        host = service.host
    return f"{service.service_name}, {host}" if host else str(service.service_name)


def service_for(url: str) -> "NotifyBase":
    """Sends nothing. Raises ValueError, with a message that does not quote the URL."""
    url = checked_url(url)
    import apprise  # Loading it and its services takes a second, which most processes never need.

    # Both log URLs with their tokens. A delivery keeps apprise's complaints, masked, as its error.
    logging.getLogger("apprise").propagate = False
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    asset = apprise.AppriseAsset(app_id="Agenda", app_desc="Agenda", pgp_autogen=False, pem_autogen=False)
    try:
        service = apprise.Apprise.instantiate(url, asset=asset)
    except Exception:  # Each service parses its own URLs, and not all of them expect a malformed one.
        service = None
    if service is not None:
        return service
    scheme = url.partition(":")[0].lower()
    if scheme in ("http", "https"):
        webhook = scheme.replace("http", "json")
        raise ValueError(
            phrase(
                "No known service has this address. For a webhook, begin it with {webhook}://.",
                webhook=webhook,
            )
        )
    raise ValueError(
        phrase(
            "This is not a {scheme}:// URL that apprise can use. Check it against apprise's manual.",
            scheme=scheme,
        )
    )
