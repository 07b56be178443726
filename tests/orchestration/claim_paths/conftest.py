import pytest

from orchestration import wakes
from orchestration.claiming import backlog, claimer
from orchestration.completion import retries
from orchestration.runtime import pacing
from tests.orchestration.claim_paths.claiming import Clock
from tests.orchestration.claim_paths.scenario import MISFIRE_GRACE, add_second_company


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (backlog, claimer, pacing):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def engine(committing_engine, clock, configure, monkeypatch):
    configure(misfire_grace=MISFIRE_GRACE, multi_tenant_enabled=True)
    monkeypatch.setattr(retries, "JITTER", 0)
    monkeypatch.setattr(wakes, "_deliver", lambda wake: None)
    add_second_company(committing_engine)
    return committing_engine
