"""`wait_for` on a real server, on both storages."""

import os
import re
from contextlib import suppress

import psutil

from tests.support.janitor import is_alive
from tests.support.waiting import wait_until


def saying(server, key, text):
    return wait_until(
        lambda: text in (view := server.execution(key)).reason and view,
        message=lambda: server.execution(key).reason,
    )


def pids_in(path, count):
    return wait_until(lambda: path.exists() and len(pids := path.read_text().split()) >= count and pids)[
        :count
    ]


def any_alive(pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if is_alive(psutil.Process(int(pid))):
                return True
    return False


def test_a_job_waits_for_its_files_and_is_told_which(server, tmp_path):
    wait_for = {"file": "in/RET*.txt", "stable_for": "1h"}
    keys = {"command": 'echo "$JOB_FILES" | while read -r f; do cat "$f"; done', "cwd": str(tmp_path)}
    key = server.run(name := server.define(wait_for=wait_for, **keys)).id
    saying(server, key, "Its folder cannot be read: No such file or directory.")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/RET 1.txt").write_text("one ")
    (tmp_path / "in" / os.fsdecode(b"RET-mar\xe7o.txt")).write_text("two")
    saying(server, key, "to stay unchanged for 1h")
    server.apply({"jobs": [{"name": name, "wait_for": wait_for | {"stable_for": "1s"}, **keys}]})
    view = server.when(key)
    assert (view.status, server.logs(key)) == ("SUCCESS", "one two")
    assert view.wait.files == [f"{tmp_path}/in/RET 1.txt", f"{tmp_path}/in/RET-mar\ufffdo.txt"]


def test_a_python_job_has_the_files_in_its_context(server, tmp_path):
    (tmp_path / "a").touch()
    ran = server.outcome(python="files", wait_for={"file": f"{tmp_path}/*"})
    assert ran.output == f"('{tmp_path}/a',)\n"


def test_a_check_runs_as_the_command_would_and_its_last_output_is_shown(server, tmp_path):
    check = 'echo >> tries; echo "try $(wc -l < tries) of $JOB_EXECUTION_ID with $TOKEN"; test -e ready'
    keys = {"cwd": str(tmp_path), "env": {"TOKEN": {"secret": "TOKEN"}}}
    key = server.begin(command="echo ran", wait_for={"check": check, "every": "1s"}, **keys)
    view = saying(server, key, "The command exited with code 1. try")
    wait_until(lambda: server.execution(key).reason != view.reason)
    assert re.fullmatch(rf"try \d+ of {key} with \*+\n", view.wait.last_try.output)
    (tmp_path / "ready").touch()
    view = server.when(key)
    assert (view.status, server.logs(key), view.wait.last_try.exit_code) == ("SUCCESS", "ran\n", 0)


def test_a_try_is_stopped_at_its_timeout_and_leaves_no_child(server, tmp_path):
    hangs = {"check": f"sleep 300 & echo $$ $! >> {tmp_path}/hangs; wait", "timeout": "1s", "every": "1h"}
    exits = {"check": f"setsid sleep 300 >/dev/null 2>&1 & echo $! >> {tmp_path}/exits; false", "every": "1h"}
    keys = [server.begin(command="true", wait_for=one) for one in (hangs, exits)]
    saying(server, keys[0], "Stopped at its timeout of 1s.")
    pids = [*pids_in(tmp_path / "hangs", 2), *pids_in(tmp_path / "exits", 1)]
    wait_until(lambda: not any_alive(pids))
    for key in keys:
        assert server.stop(key).status == "SKIPPED"


def test_checks_are_few_at_once_take_no_place_and_end_with_their_rows(server, tmp_path):
    wait_for = {"check": f"echo $$ >> {tmp_path}/pids; exec sleep 300", "timeout": "10m"}
    name = server.define(command="true", wait_for=wait_for, overlap="allow")
    keys = [server.run(name).id for _ in range(18)]
    pids_in(tmp_path / "pids", 16)
    saying(server, keys[-1], "Waiting for its check")
    assert server.outcome(command="true").status == "SUCCESS"
    assert len((tmp_path / "pids").read_text().split()) == 16
    for key in keys[2:]:
        server.stop(key)
    server.delete(name)
    assert server.when(keys[0]).status == "NO_JOBINFO"
    wait_until(lambda: not any_alive((tmp_path / "pids").read_text().split()))


def test_a_hold_stops_a_check_until_it_ends(server, tmp_path):
    check = f"test -e {tmp_path}/pids || {{ echo $$ > {tmp_path}/pids; exec sleep 300; }}"
    key = server.begin(command="true", wait_for={"check": check, "timeout": "10m", "every": "1h"})
    pids = pids_in(tmp_path / "pids", 1)
    server.hold()
    wait_until(lambda: not any_alive(pids))
    server.end_hold()
    assert server.when(key).status == "SUCCESS"


def test_an_approval_from_the_command_line(server):
    name = server.define(command="echo paid", wait_for={"approval": "operator"}, overlap="allow")
    first, second = server.run(name).id, server.run(name).id
    saying(server, second, "Waiting for approval by an operator.")
    assert name in server.site.cli("approvals").stdout
    said = server.site.cli("approve", first, "--comment", "ok").stdout
    assert re.search(r"was approved by .* at [\d-]{10} [\d:]{8} UTC\.$", said), said
    assert server.site.json("reject", second)["status"] == "SKIPPED"
    assert (server.when(first).status, server.logs(first)) == ("SUCCESS", "paid\n")


def test_an_edit_reaches_what_waits_for_an_approval(server):
    key = server.run(name := server.define(command="true", wait_for={"approval": "admin"})).id
    saying(server, key, "Waiting for approval")
    server.apply({"jobs": [{"name": name, "command": "true"}]})
    assert server.when(key).status == "SUCCESS"


def test_a_steps_check_has_its_inputs_and_the_command_line_says_what_the_run_waits_for(server, tmp_path):
    (tmp_path / "a").touch()
    total = {"name": "total", "command": 'echo 12 > "$JOB_RESULT"'}
    books = {
        "name": "books",
        "command": 'echo "$JOB_FILES"',
        "env": {"TOTAL": {"result": "total"}},
        "after": ["total"],
        "wait_for": {"check": f'test "$TOTAL" = 12 -a -e {tmp_path}/ready', "every": "1s"},
    }
    name = server.define(steps=[total, books], wait_for={"file": f"{tmp_path}/a"})
    following = server.site.start("run", name, "--wait")
    following.wait_for_log(f"{name}/books: PREPARING. Waiting for its check")
    (tmp_path / "ready").touch()
    assert following.wait() == 0
    assert f"[books] {tmp_path}/a\n" in following.log


def test_a_step_whose_check_can_never_have_its_inputs_fails(server):
    after = {"after": ["first"], "when": "always", "env": {"A": {"result": "first"}}}
    second = {"name": "second", "command": "true", "wait_for": {"check": "true"}, **after}
    run = server.outcome(steps=[{"name": "first", "command": "false"}, second])
    assert "which did not succeed" in server.steps(run.id)[1].execution.reason
