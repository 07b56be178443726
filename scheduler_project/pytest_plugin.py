"""The fixture `agenda`. pytest loads this wherever Agenda is installed, so it imports nothing until asked."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from scheduler_project.testing import Simulation


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agenda(now, schedules, most_runs): how the fixture `agenda` begins")


@pytest.fixture
def agenda(request: pytest.FixtureRequest, db: None) -> Iterator["Simulation"]:
    """Agenda's engine in the test database: list what is scheduled, move time on, and run what is due."""
    from scheduler_project.testing import Simulation

    marker = request.node.get_closest_marker("agenda")
    with Simulation(*marker.args, **marker.kwargs) if marker else Simulation() as simulation:
        yield simulation
