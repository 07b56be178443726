"""Which tests `pytest --quick` runs, and in what order xdist hands out the files.

`--quick` is for the tests that run within pytest's process, beside servers such as PostgreSQL. Nobody keeps a
list of those. A test is left out if it asks for one of `SLOW_FIXTURES`, and skipped at the moment when it
makes a `Site`, or runs another Python. A property test tries a fifth of its examples, and a test on the
database the first of every five of its cases. Those marked `exhaustive` are left out too.
"""

import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from hypothesis import is_hypothesis_test, settings

from tests.support.site import Site

SLOW_FIXTURES = {"make_site", "make_cluster", "rig", "browser", "wheel"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only a sample of the in-process tests")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        exhaustive = (item for item in items if item.get_closest_marker("exhaustive"))
        left_out = {*filter(_is_slow, items), *exhaustive, *_further_cases(items)}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
        _try_fewer_examples(items)
    if hasattr(config, "workerinput"):
        _put_long_files_first(items)


def _is_slow(item):
    return not SLOW_FIXTURES.isdisjoint(item.fixturenames)


def _further_cases(items):
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("database"):
            cases[item.parent, item.originalname].append(item)
    return [item for own in cases.values() for place, item in enumerate(own) if place % 5]


def _try_fewer_examples(items):
    for test in {item.function for item in items if is_hypothesis_test(item.function)}:
        usual = test._hypothesis_internal_use_settings
        test._hypothesis_internal_use_settings = settings(usual, max_examples=max(usual.max_examples // 5, 1))


def _put_long_files_first(items):
    """Or one worker would begin a long file when the others have nothing left to do."""
    weights = Counter()
    for item in items:
        weights[item.path] += _weight(item)
    items.sort(key=lambda item: (-weights[item.path], item.path))


def _weight(item):
    """Roughly, in tenths of a second."""
    if _is_slow(item):
        return 10 if "rig" in item.fixturenames else 100
    if item.path.parent.name in ("cluster", "end_to_end", "operations"):  # These may share a running site.
        return 20
    return 10 if "transactional_db" in item.fixturenames else 1


@pytest.fixture(scope="session", autouse=True)
def only_in_process_when_quick(pytestconfig):
    run = subprocess.run

    def run_all_but_python(command, **options):
        if command[0] == sys.executable:
            pytest.skip("runs another Python")
        return run(command, **options)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(Site, "__init__", lambda *_, **__: pytest.skip("starts Agenda's processes"))
            patch.setattr(subprocess, "run", run_all_but_python)
        yield
