import pytest

from health import redaction
from triggers import handlers, hooks


@pytest.fixture(autouse=True)
def _own_registries(monkeypatch):
    """What a test registers, and the secrets that its runs read, are forgotten after it."""
    monkeypatch.setattr(handlers, "_handlers", {})
    monkeypatch.setattr(hooks, "_hooks", {})
    monkeypatch.setattr(redaction, "_secrets", set(redaction._secrets))
