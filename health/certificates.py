import os
import ssl
from pathlib import Path

import certifi


def trusting(path: str | None = None) -> ssl.SSLContext:
    """Trusts the certificates in that file or folder alone. With none, the system's and certifi's."""
    if path:
        return (
            ssl.create_default_context(capath=path)
            if Path(path).is_dir()
            else ssl.create_default_context(cafile=path)
        )
    context = ssl.create_default_context()
    # Whoever sets one of these has chosen what to trust. A slim container may have no certificates at all.
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_verify_locations(certifi.where())
    return context
