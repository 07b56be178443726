"""A folder, such as the embedded broker's: write a byte to it, which also finds a full disk."""

import tempfile

from health.phrases import phrase
from health.probes import Probe


def probe(name: str, url: str) -> Probe:
    folder = url.removeprefix("filesystem://")  # A plain path, not percent-encoded.
    if not folder:
        raise ValueError(phrase("a filesystem URL names a folder, as in filesystem:///var/lib/agenda/broker"))

    def run() -> None:
        # The file has no name, so the broker cannot mistake it for a message.
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"?")

    return Probe(name, run)
