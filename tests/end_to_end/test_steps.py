"""Steps of every kind on a real worker, and the results that pass between them."""

import json
import os
import sys

import pytest

from tests.support.receivers import Webhook
from tests.support.waiting import wait_until


def writes(text, name="first", **keys):
    return {"name": name, "command": 'printf %s "$TEXT" > "$JOB_RESULT"', "env": {"TEXT": text}, **keys}


def returns(value, name="first", **keys):
    return {"name": name, "python": "returns", "params": {"value": value}, **keys}


def test_results_pass_between_the_kinds_and_the_command_line_follows_the_whole_run(server):
    hostile = "$(touch hacked); `touch hacked`"
    with Webhook() as hook:
        request = {"url": f"http://127.0.0.1:{hook.server_port}/", "body": {"total": {"result": "erp.total"}}}
        name = server.define(
            params={"ledger": "main"},
            steps=[
                returns({"total": 12, "ledger": {"param": "ledger"}}, "erp"),
                writes("\ufeff" + json.dumps({"note": hostile}) + "\r\n", "bank"),
                {
                    "name": "books",
                    "command": 'printf %s "$LEDGER $NOTE"',
                    "env": {"LEDGER": {"result": "erp.ledger"}, "NOTE": {"result": "bank.note"}},
                    "after": ["erp", "bank"],
                },
                {"name": "send", "http": request, "after": ["books"]},
            ],
        )
        done = server.site.cli("run", name, "--param", "ledger=ação", "--wait")
    assert f"[books] ação {hostile}\n" in done.stdout
    assert "send: SUCCESS" in done.stderr
    assert (hook.received, (server.site.folder / "hacked").exists()) == ([{"total": 12}], False)
    [erp] = server.site.json("history", f"{name}/erp")
    assert erp["result"] == {"total": 12, "ledger": "ação"}
    assert "books" in server.site.cli("steps", erp["parent"]).stdout


def test_a_requests_result_is_its_json_answer(server):
    request = {"name": "first", "http": f"{server.site.url}/readyz"}
    run = server.outcome(steps=[request, returns({"result": "first.status"}, "second", after=["first"])])
    assert server.steps(run.id)[1].execution.result == server.site.get("/readyz").json()["status"]


@pytest.mark.parametrize(
    ("first", "said"),
    [
        (writes("total: 1"), "it is not JSON"),
        (writes('{"total": NaN}'), "it is not JSON"),
        (writes('{"totl": 1}'), "it has no key 'total', which a later step names"),
        (writes(""), "it has no key 'total'"),
        ({"name": "first", "command": 'yes | head -c 9000000 > "$JOB_RESULT"'}, "larger than 64 KB"),
        ({"name": "first", "command": 'mkfifo "$JOB_RESULT"'}, "not a plain file"),
        (writes('{"total": ' + "[" * 100 + "]" * 100 + "}"), "nested too deeply"),
        (returns("a set"), "it is not JSON. Object of type set"),
        (returns("large"), "larger than 64 KB"),
    ],
)
def test_a_result_that_cannot_be_used_fails_its_own_step(server, first, said):
    run = server.outcome(steps=[first, returns({"result": "first.total"}, "second", after=["first"])])
    assert (run.status, run.reason_values.step, said in run.reason) == ("FAIL", "first", True), run.reason


def test_a_secret_in_a_result_is_handed_on_but_never_shown(server):
    checks = {"name": "last", "command": 'echo "$T"; [ ${#T} = 10 ]', "env": {"T": {"result": "first"}}}
    run = server.outcome(steps=[returns({"secret": "TOKEN"}), checks | {"after": ["first"]}])
    assert (run.status, "[last] ***" in run.output) == ("SUCCESS", True), run.output
    assert "t0p-s3cret" not in run.output + str(server.steps(run.id))


def test_a_secret_is_masked_also_as_json_escapes_it(server):
    server.site.cli("secrets", "set", "PEM", input='-- "chave" --\nsegredo-ç')
    shows = {"name": "last", "command": 'printf %s "$ALL"', "env": {"ALL": {"result": "first.0"}}}
    first = {"name": "first", "command": f'{sys.executable} -c "$CODE" | tee "$JOB_RESULT"'}
    code = "import json, os; print(json.dumps([{'key': os.environ['PEM']}]))"
    run = server.outcome(
        steps=[first | {"env": {"PEM": {"secret": "PEM"}, "CODE": code}}, shows | {"after": "first"}]
    )
    assert run.output == '[first] [{"key": "***"}]\n[last] {"key": "***"}\n'


def test_a_result_in_the_shape_of_a_secret_fetches_none(server):
    run = server.outcome(
        steps=[writes('{"secret": "TOKEN"}'), returns({"result": "first"}, "b", after="first")]
    )
    assert "[b] got {'secret': 'TOKEN'}" in run.output


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a command as another user")
def test_another_user_can_write_a_result(server):
    run = server.outcome(steps=[writes("7", user="nobody")])
    assert server.steps(run.id)[0].execution.result == 7


def test_more_runs_than_places_all_end_since_a_run_takes_none(server):
    name = server.define(overlap="allow", steps=[returns(1), writes("2", "second", after=["first"])])
    runs = [server.run(name).id for _ in range(10)]
    assert {server.when(run).status for run in runs} == {"SUCCESS"}


@pytest.mark.parametrize("how", ["stopped", "timeout"])
def test_a_stop_or_a_timeout_ends_the_processes_of_all_steps(server, how):
    steps = [{"name": name, "command": "echo pids $$; sleep 600"} for name in "ab"]
    run = server.begin(steps=steps, timeout="4s" if how == "timeout" else None)
    if how == "stopped":
        wait_until(lambda: server.logs(run).count("pids") == 2)
        server.stop(run)
    assert server.when(run).reason_code == how
    ran = [step.execution.id for step in server.steps(run) if "pids" in server.logs(step.execution.id)]
    assert not any(map(server.any_alive, ran))


def test_beat_tells_of_a_missed_deadline_and_then_of_the_success(server):
    with Webhook() as hook:
        name = server.define(
            steps=[{"name": "bank", "command": "until [ -e arrived ]; do sleep 0.1; done"}],
            alerts={"to": hook.url, "events": ["recovered", "succeeded"], "done_by": "1s"},
        )
        server.run(name)
        wait_until(lambda: hook.received)
        (server.site.folder / "arrived").touch()
        wait_until(lambda: len(hook.received) == 3)
    endings = ("missed its deadline", "recovered", "succeeded")
    assert sorted(hook.titles) == [f"[Agenda] {name} {ending}" for ending in endings]
    assert "The step bank holds it up." in hook.received[0]["message"]
