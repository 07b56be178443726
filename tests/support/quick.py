"""`pytest --quick`: only the tests that start no Agenda process and no browser.

Nobody keeps a list of those. A test is left out if it asks for one of `SLOW_FIXTURES`, and skipped at the
moment when it makes a `Site`, by whatever way: every installation that a test runs is one.
"""

import pytest

from tests.support.site import Site

SLOW_FIXTURES = {"make_site", "browser", "wheel"}


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="only tests that start no Agenda process or browser"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        left_out = [item for item in items if SLOW_FIXTURES & set(item.fixturenames)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def no_sites_when_quick(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(Site, "__init__", lambda *_, **__: pytest.skip("starts Agenda's processes"))
        yield
