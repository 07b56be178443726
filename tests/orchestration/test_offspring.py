import os
import subprocess
import uuid

import psutil
import pytest

from orchestration.running import process_tree


@pytest.fixture(autouse=True)
def _unmarked_afterwards():
    yield
    del os.environ[process_tree.VARIABLE]


@pytest.mark.parametrize("env", [None, os.environ], ids=["inherited", "copied"])
def test_a_child_gets_the_latest_mark(env):
    for execution in (123456789, 2):
        marked = process_tree.mark(uuid.uuid4(), os.getpid(), execution)
        process_tree.pass_on(marked)
        assert (
            subprocess.check_output(["printenv", process_tree.VARIABLE], env=env, text=True).strip() == marked
        )


def test_marks_take_no_memory():
    boot, before = uuid.uuid4(), psutil.Process().memory_info().rss
    for execution in range(1, 300_000):
        process_tree.pass_on(process_tree.mark(boot, 1, execution))
    assert psutil.Process().memory_info().rss - before < 5_000_000
