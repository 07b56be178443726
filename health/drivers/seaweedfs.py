"""SeaweedFS: ask a master, a volume server or a filer for its own health."""

import httpx

from health.drivers.address import split_address
from health.drivers.http import checked_address, trust
from health.drivers.options import Options
from health.probes import Check, Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    tls = Options(parts, ("tls",)).flag("tls")
    server = parts.netloc if parts.port else f"{parts.netloc.removesuffix(':')}:9333"
    address = checked_address(f"{'https' if tls else 'http'}://{server}")
    timeout = deadline_for(name)
    authorities = trust()

    def status_of(path: str) -> int:
        with httpx.stream("GET", address.join(path), timeout=timeout, verify=authorities) as response:
            return response.status_code

    def run() -> Check | None:
        status = status_of("/cluster/healthz")  # A master's, which passes only while there is a leader.
        if httpx.codes.is_client_error(status):
            status = status_of("/healthz")  # That of every other part.
        return None if httpx.codes.is_success(status) else Check("down", error=f"HTTP {status}")

    return Probe(name, run, tls)
