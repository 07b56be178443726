"""HTTP upstreams and S3 endpoints: one GET, of which only the status and headers are read."""

import ssl
from functools import cache

import httpx

from health.drivers.address import MALFORMED, split_address
from health.probes import Check, Probe, deadline_for

_STORAGE_WORDS = {"s3", "storage"}


def probe(name: str, url: str) -> Probe:
    address = checked_address(url)
    timeout = deadline_for(name)
    authorities = trust()

    def run() -> Check | None:
        # A redirect is an answer. Following it would probe another server, perhaps without TLS.
        with httpx.stream("GET", address, timeout=timeout, verify=authorities) as response:
            if not response.is_error or _is_storage_refusing_strangers(name, response):
                return None
            return Check("down", error=f"HTTP {response.status_code}")

    return Probe(name, run, tls=address.scheme == "https")


def checked_address(url: str) -> httpx.URL:
    split_address(url)
    try:
        return httpx.URL(url)
    except httpx.InvalidURL:
        raise ValueError(MALFORMED) from None


@cache
def trust() -> ssl.SSLContext:
    """Loading the certificate authorities costs far more than a probe."""
    return httpx.create_ssl_context()


def _is_storage_refusing_strangers(name: str, response: httpx.Response) -> bool:
    """The probe is unsigned, so a working S3 endpoint answers 403."""
    is_storage = "x-amz-request-id" in response.headers or not _STORAGE_WORDS.isdisjoint(name.split("_"))
    return response.status_code == httpx.codes.FORBIDDEN and is_storage
