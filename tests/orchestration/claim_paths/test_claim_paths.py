"""The same scenarios go through the batch statement and row by row, on both storages.

The plays are compared with each other, so a new rule of a gate needs no change here. A new gate needs a
case in `Scenario._open`, or the test of its mutant fails. Set AGENDA_TEST_SEEDS for more scenarios.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection
from django.db.models import Max

from orchestration import wakes
from orchestration.claiming.gates import GATES
from orchestration.models import Execution
from orchestration.runtime import live_rows
from tests.orchestration.claim_paths.claiming import Fresh, LongLived, with_test
from tests.orchestration.claim_paths.scenario import AMPLE, MOST_LINES, Scenario
from tests.support.environment import clean_environment

SEEDS = range(int(os.environ.get("AGENDA_TEST_SEEDS", 2)))
STEPS = 60
ROW_BY_ROW = [with_test(gate, None) for gate in GATES]
# Set for the process that plays on the other storage: the file that it leaves its steps in.
_STEPS_FILE = "AGENDA_TEST_STEPS_FILE"
_played_row_by_row = {}


def play(engine, gates, seed):
    """Each step, as it is taken."""
    scenario = Scenario(engine, seed, Fresh(engine.boot, gates))
    for _ in range(STEPS):
        yield scenario.step()


def row_by_row(engine, seed):
    """It asks every gate about every row, so it is what the others are held to."""
    if seed not in _played_row_by_row:
        _played_row_by_row[seed] = list(play(engine, ROW_BY_ROW, seed))
    return _played_row_by_row[seed]


def assert_same(steps, expected_steps, seed):
    for number, (step, expected) in enumerate(zip(steps, expected_steps, strict=True)):
        where = f"seed {seed}, step {number}: {expected['action']}"
        assert step["changed"] == expected["changed"], f"{where}\n{step}\n{expected}"
        assert step["excesses"] == expected["excesses"] == [], where


@pytest.fixture
def other_storage(tmp_path, pytestconfig):
    """The storage is chosen at import, so the test below runs itself again, meanwhile, on SQLite."""
    if connection.vendor == "sqlite" or pytestconfig.getoption("quick"):
        yield None
        return
    steps, log = tmp_path / "steps.json", tmp_path / "log"
    env = clean_environment() | {"AGENDA_TEST_STORAGE": "sqlite", _STEPS_FILE: str(steps)}
    test = f"{__file__}::{test_both_paths_on_both_storages_give_the_same_rows.__name__}"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "--show-capture=no",
        f"--basetemp={tmp_path / 'own'}",
        test,
    ]
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:

        def its_steps():
            assert process.wait() == 0, log.read_text()
            return json.loads(steps.read_text())

        yield its_steps
        process.kill()


def test_both_paths_on_both_storages_give_the_same_rows(other_storage, engine):
    expected = [row_by_row(engine, seed) for seed in SEEDS]
    for seed in SEEDS:
        assert_same(play(engine, GATES, seed), expected[seed], seed)
    if _STEPS_FILE in os.environ:
        Path(os.environ[_STEPS_FILE]).write_text(json.dumps(expected))
    if other_storage:
        for seed, steps in zip(SEEDS, other_storage(), strict=True):
            assert_same(steps, expected[seed], seed)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's snapshots")
@pytest.mark.exhaustive
def test_going_by_id_as_under_an_old_snapshot_gives_the_same_rows(engine, monkeypatch):
    def by_id(seed):
        for number, step in enumerate(play(engine, GATES, seed)):
            yield step
            if number % 7 == 0:
                highest = Execution.objects.aggregate(id=Max("id"))["id"]
                live_rows.tracker._learn(highest or 0, most=10_000)

    expected = [row_by_row(engine, seed) for seed in SEEDS]
    monkeypatch.setattr(live_rows, "tracker", live_rows.Tracker())
    for seed in SEEDS:
        assert_same(by_id(seed), expected[seed], seed)
        assert live_rows.tracker.known


@pytest.mark.parametrize(
    "gate", [gate for gate in GATES if gate.nothing_to_decide], ids=lambda gate: type(gate).__name__
)
@pytest.mark.exhaustive
def test_the_comparison_fails_once_a_gates_sql_test_is_removed(engine, gate):
    mutated = [with_test(one, "TRUE") if one is gate else one for one in GATES]
    for seed in SEEDS:
        expected = row_by_row(engine, seed)
        try:
            assert_same(play(engine, mutated, seed), expected, seed)
        except AssertionError:
            return
    pytest.fail("no scenario has a row that this gate alone keeps out of the batch")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.exhaustive
def test_a_long_lived_claimer_passes_no_limit_and_at_rest_has_left_nothing(engine, clock, seed):
    claiming = LongLived(engine.boot, GATES, clock)
    wakes.deliver_with(claiming.wake)
    scenario = Scenario(engine, f"long-lived {seed}", claiming)
    for number in range(STEPS):
        assert not scenario.step()["excesses"]
        if number % 20 == 19:
            come_to_rest(scenario, claiming)
            assert Fresh(engine.boot, GATES).claim(AMPLE, lines_first=True) == [], f"step {number}"
    assert not scenario.excesses


def come_to_rest(scenario, claiming):
    """Until nothing has started for as many surveys as it may take to try each line that looks shut."""
    quiet = 0
    while quiet <= MOST_LINES:
        claiming.sleep()
        quiet = 0 if scenario.claim(AMPLE) else quiet + 1
