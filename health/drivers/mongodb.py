"""MongoDB: find a server of the URL's read preference, by default the primary, log in and ping it."""

import re
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError, ServerSelectionTimeoutError
from pymongo.uri_parser import parse_uri

from health.drivers.address import MALFORMED, refuse_split_password, split_url
from health.phrases import alternatives, phrase
from health.probes import Probe, deadline_for

# With these the driver asks a cloud's metadata address for the identity of the machine.
_CLOUD_MECHANISMS = ("MONGODB-AWS", "MONGODB-OIDC")


def probe(name: str, url: str) -> Probe:
    options = _options(url)
    if options.get("authmechanism") in _CLOUD_MECHANISMS:
        raise ValueError(
            phrase(
                "the URL's authMechanism cannot be {mechanisms}",
                mechanisms=alternatives(_CLOUD_MECHANISMS),
            )
        )
    milliseconds = round(deadline_for(name) * 1000)

    def run() -> None:
        client: MongoClient[dict[str, Any]] = MongoClient(
            url,
            timeoutMS=milliseconds,
            connectTimeoutMS=milliseconds,
            # The driver tries again until this is over, and only then says what went wrong.
            serverSelectionTimeoutMS=milliseconds * 3 // 4,
            serverMonitoringMode="poll",
            minPoolSize=0,
            appname="agenda-probe",
        )
        with client:
            try:
                client.admin.command("ping", read_preference=client.read_preference)
            except ServerSelectionTimeoutError as error:
                raise ConnectionError(str(error).partition(", Timeout: ")[0]) from None

    return Probe(name, run, tls=bool(options.get("tls", url.startswith("mongodb+srv:"))))


def _options(url: str) -> dict[str, object]:
    parts = split_url(url)
    refuse_split_password(parts)
    if "#" in url:  # The driver would read on, past what is checked here.
        raise ValueError(MALFORMED)
    if parts.scheme == "mongodb+srv" and {":", ","} & set(parts.netloc.rpartition("@")[2]):
        raise ValueError(phrase("a mongodb+srv URL names one host, and no port"))
    # Read as a plain URL, because the driver would look up an SRV one in the DNS.
    query = "&".join(pair for pair in re.split("[&;]", parts.query) if not pair.lower().startswith("srv"))
    try:
        parsed = parse_uri(f"mongodb://{parts.netloc}{parts.path or '/'}?{query}")
    except OSError:
        raise ValueError(phrase("the URL names a certificate file that cannot be read")) from None
    except (PyMongoError, ValueError, TypeError):
        raise ValueError(
            phrase("{malformed}, and with only options that MongoDB knows", malformed=MALFORMED)
        ) from None
    options = {name.lower(): value for name, value in parsed["options"].items()}
    if any(name.startswith("tls") for name in options):  # To the driver, any of these turns TLS on.
        options.setdefault("tls", True)
    return options
