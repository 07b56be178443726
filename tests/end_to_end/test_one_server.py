"""Real jobs through Beat, the router and a Celery worker, on both storages."""

import json
import os
import re
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import psutil
import pytest

from tests.support.janitor import is_alive
from tests.support.ports import free_port
from tests.support.waiting import wait_until


def processes_named_by(server, execution_id):
    line = wait_until(lambda: re.search(r"pids ([\d ]+)\n", server.logs(execution_id)))
    return [psutil.Process(int(pid)) for pid in line[1].split()]


def test_cron_fires_every_slot_and_history_shows_it(server):
    name = server.define(
        command="echo $JOB_SCHEDULED_AT", overlap="allow", triggers=[{"cron": "* * * * * ?"}]
    )
    wait_until(lambda: len(server.history(name, status="SUCCESS")) >= 3)
    server.pause(name)

    rows = server.site.json("history", name)
    slots = [datetime.fromisoformat(row["scheduled_at"]) for row in rows]
    assert {later - earlier for later, earlier in pairwise(slots)} == {timedelta(seconds=1)}
    assert (rows[-1]["executor"], rows[-1]["tag"], rows[-1]["exit_code"]) == ("server-a", "default", 0)
    assert datetime.fromisoformat(server.logs(rows[-1]["id"]).strip()) == slots[-1]


def test_run_wait_exits_zero_only_on_success(server):
    assert server.site.cli("run", server.define(command="true"), "--wait").returncode == 0
    assert server.site.cli("run", server.define(command="false"), "--wait", check=False).returncode != 0


def test_a_retry_starts_after_its_delay_and_a_chain_follows(server):
    first = server.define(command='[ "$JOB_ATTEMPT" = 2 ]', retries={"attempts": 2, "delay": "1s"})
    follower = server.define(command="true", after=[first])
    last = server.wait(server.run(first).id, timeout=60)
    assert (last.status, last.attempt) == ("SUCCESS", 2)
    [chained] = wait_until(lambda: server.history(follower, status="SUCCESS"))
    assert chained.caused_by_executions == [last.id]


class TestCommands:
    def test_a_failure_keeps_its_code_and_both_streams(self, server):
        run = server.outcome(command="echo out; echo err >&2; exit 3")
        assert (run.status, run.exit_code, run.output) == ("FAIL", 3, "out\nerr\n")
        assert "code 3" in run.reason

    def test_it_gets_its_own_environment_and_none_of_the_schedulers_secrets(self, server):
        (server.site.folder / "sub dir").mkdir(exist_ok=True)
        env = {"PLAIN": "a b", "HIDDEN": {"secret": "TOKEN"}}
        script = 'env | cut -c-80 | grep -E "^(JOB|PLAIN|HIDDEN|AGENDA|DATABASE|BROKER|DJANGO)"; pwd; cat'
        run = server.outcome(
            command=f'{script}; [ "$HIDDEN" = t0p-"s3cret" ]', env=env, cwd="sub dir", stdin="typed"
        )
        *variables, folder, typed = run.output.splitlines()
        got = dict(line.split("=", 1) for line in variables)
        assert (run.status, os.path.basename(folder), typed) == ("SUCCESS", "sub dir", "typed")  # noqa: PTH119
        assert datetime.fromisoformat(got.pop("JOB_SCHEDULED_AT")) == datetime.fromisoformat(run.scheduled_at)
        assert got.pop("AGENDA_RUN")
        assert got == {
            "JOB_NAME": run.job,
            "JOB_COMPANY": "default",
            "JOB_EXECUTION_ID": str(run.id),
            "JOB_ATTEMPT": "1",
            "JOB_EXECUTOR": "server-a",
            "PLAIN": "a b",
            "HIDDEN": "***",
        }

    def test_output_survives_bytes_that_are_not_text_and_is_capped(self, server):
        run = server.outcome(command=r"printf 'a\377\000ç\n'; seq 500000")
        assert run.output.startswith("a\ufffd\ufffdç\n1\n2\n")
        assert run.output.endswith("499999\n500000\n")
        assert len(run.output) < 10_100

    @pytest.mark.parametrize(
        ("keys", "cause"),
        [
            ({"cwd": "nowhere"}, "nowhere"),
            ({"user": "no-one"}, "no-one"),
            ({"env": {"A": {"secret": "gone"}}}, "gone"),
        ],
    )
    def test_what_keeps_it_from_starting_is_named(self, server, keys, cause):
        run = server.outcome(command="true", **keys)
        assert (run.status, run.reason_code) == ("FAIL", "could_not_start")
        assert cause in run.reason

    def test_a_script_that_signals_its_own_group_harms_only_itself(self, server):
        run = server.outcome(command="kill 0")
        assert (run.status, run.reason) == ("FAIL", "The command was ended by SIGTERM.")

    def test_what_it_leaves_in_the_background_does_not_hold_the_run_open(self, server):
        run = server.outcome(command="sleep 600 & echo pids $!")
        [left] = processes_named_by(server, run.id)
        left.kill()
        assert run.status == "SUCCESS"


class TestFunctions:
    def test_it_gets_its_context_and_parameters_and_its_output_is_kept(self, server):
        name = server.define(python="greet", params={"word": "oi", "token": {"secret": "TOKEN"}})
        run = server.when(server.run(name, {"word": "olá"}).id)
        expected = f"INFO olá from {name} of default, attempt 1\nprinted ***\nWARNING a library's line\n"
        assert (run.status, server.logs(run.id)) == ("SUCCESS", expected)

    def test_a_coroutine_is_awaited(self, server):
        assert server.outcome(python="asynchronous").output == "awaited\n"

    def test_an_exception_keeps_its_traceback_without_the_secret(self, server):
        run = server.outcome(python="raises")
        assert (run.status, run.reason) == ("FAIL", "Raised ValueError: no good: ***")
        assert 'site_handlers.py", line' in run.output
        assert "t0p" not in run.output

    @pytest.mark.parametrize(("code", "status"), [(0, "SUCCESS"), (2, "FAIL")])
    def test_sys_exit_ends_only_the_run(self, server, code, status):
        assert server.outcome(python="exits", params={"code": code}).status == status

    def test_output_and_progress_show_while_it_runs_and_short_jobs_pass_it(self, server):
        flag = server.site.folder / "may-end"
        long = server.begin(python="waits", params={"until": str(flag)})
        wait_until(lambda: server.logs(long) == "waiting\n" and server.execution(long).progress == 0.5)
        assert [server.outcome(command="true").status for _ in range(6)] == ["SUCCESS"] * 6
        assert server.execution(long).status == "RUNNING"
        flag.touch()
        assert server.when(long).status == "SUCCESS"

    def test_an_open_transaction_or_another_folder_does_not_reach_the_next_job(self, server):
        assert [server.outcome(python="untidy").status for _ in range(4)] == ["SUCCESS"] * 4
        assert server.outcome(command="pwd").output.strip() == str(server.site.folder.resolve())

    def test_a_celery_task_runs_by_name(self, server):
        assert server.outcome(task="add", args=[2], params={"second": 3}).output == "add 5\n"
        assert server.outcome(task="add", args=["2"]).reason.startswith("Raised TypeError")

    def test_a_handler_that_the_worker_lacks_is_no_jobinfo(self, server):
        assert server.outcome(python="elsewhere").status == "NO_JOBINFO"

    def test_a_job_that_kills_its_process_costs_one_run(self, server):
        pid_file = server.site.folder / "orphan"
        run = server.outcome(python="dies", params={"pid_file": str(pid_file)})
        assert (run.status, run.reason_code, run.duration) == ("UNABLE_TO_DETERMINE", "process_died", None)
        orphan = int(pid_file.read_text())
        assert not psutil.pid_exists(orphan) or not is_alive(psutil.Process(orphan))
        wait_until(lambda: "WARNING worker.process_replaced" in server.site.logs(last=0))
        assert server.outcome(command="true").status == "SUCCESS"


class TestRequests:
    @pytest.fixture
    def site_url(self):
        """Two origins on loopback. Each answers with what it was sent."""

        class Echo(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                self.send_response(int(self.path[1:]))
                self.send_header("Location", f"http://127.0.0.1:{servers[1].server_port}/200")
                self.end_headers()
                self.wfile.write(
                    json.dumps([self.command, self.headers["X-Key"] == "t0p-s3cret", body]).encode()
                )

            do_GET = do_POST

            def log_message(self, *_):
                pass

        servers = [ThreadingHTTPServer(("127.0.0.1", 0), Echo) for _ in range(2)]
        for one in servers:
            threading.Thread(target=one.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{servers[0].server_port}"
        for one in servers:
            one.shutdown()
            one.server_close()

    @pytest.mark.parametrize(
        ("path", "status", "has_key"),
        [("200", "SUCCESS", True), ("503", "FAIL", True), ("307", "SUCCESS", False)],
    )
    def test_the_status_decides_and_headers_stay_with_their_host(
        self, server, site_url, path, status, has_key
    ):
        request = {"url": f"{site_url}/{path}", "headers": {"X-Key": {"secret": "TOKEN"}}, "body": {"n": 1}}
        run = server.outcome(http=request)
        assert run.status == status
        assert json.loads(run.output.splitlines()[-1]) == ["POST", has_key, '{"n":1}']

    def test_a_server_that_is_not_there_is_a_failure(self, server):
        run = server.outcome(http=f"http://127.0.0.1:{free_port()}/")
        assert (run.status, run.reason_code) == ("FAIL", "request_failed")


class TestStopping:
    STUBBORN = (
        "trap '' TERM; sleep 600 & a=$!; b=$(setsid sleep 600 >/dev/null 2>&1 & echo $!); "
        "env -i sleep 600 & echo pids $$ $a $b $!; wait"
    )

    @pytest.mark.parametrize(
        "keys",
        [{"command": STUBBORN}, {"python": "tidy"}, {"python": "swallows"}, {"python": "blocked"}],
        ids=lambda keys: keys.get("python", "command"),
    )
    def test_a_stop_leaves_no_process(self, server, keys):
        key = server.begin(**keys)
        processes = processes_named_by(server, key)
        server.stop(key)
        run = server.when(key)
        assert (run.status, run.reason_code) == ("INTERRUPTED", "stopped")
        assert [process for process in processes if is_alive(process)] == []

    def test_a_timeout_asks_politely_first(self, server):
        key = server.begin(command="trap 'echo bye; exit 0' TERM; sleep 600 & wait", timeout="1s")
        run = server.when(key)
        assert (run.status, run.reason_code, server.logs(key)) == ("INTERRUPTED", "timeout", "bye\n")
        assert run.duration >= 1

    def test_stopping_three_at_once_and_one_again_harms_no_other(self, server):
        keys = [server.begin(python="tidy") for _ in "ABC"]
        for key in keys:
            processes_named_by(server, key)
        for key in keys:
            server.stop(key)
        assert [server.when(key).status for key in keys] == ["INTERRUPTED"] * 3
        assert all(server.logs(key).count("cleaned up") == 1 for key in keys)

        flag = server.site.folder / "d-may-end"
        d = server.begin(python="waits", params={"until": str(flag)})
        server.when(d, "RUNNING")
        again = server.site.cli("stop", keys[0], check=False)
        assert "already ended" in again.stderr
        flag.touch()
        assert server.when(d).status == "SUCCESS"

    def test_replace_stops_the_older_run_before_the_newer_starts(self, server):
        name = server.define(command="sleep 600", overlap="replace")
        older = server.when(server.run(name).id, "RUNNING")
        newer = server.when(server.run(name).id, "RUNNING")
        older = server.execution(older.id)
        server.stop(newer.id)
        assert (older.status, older.reason_code) == ("INTERRUPTED", "replaced")
        assert datetime.fromisoformat(older.finished_at) <= datetime.fromisoformat(newer.started_at)


def test_the_gates_abort_skip_and_let_through(server):
    server.save_semaphore("erp", 1)
    flag = server.site.folder / "release"
    holder = server.define(python="waits", params={"until": str(flag)}, semaphores=["erp"])
    server.when(server.run(holder).id, "RUNNING")
    gated = {"command": "true", "semaphores": ["erp"]}
    waiter = server.begin(**gated, when_full="wait")

    assert server.when(server.run(holder).id).status == "PARALLEL_ABORTED"
    assert server.outcome(**gated).status == "ABORTED_RED_SEMAPHORE"
    assert server.outcome(**gated, when_full="wait", start_deadline="1s").status == "SKIPPED"
    assert server.execution(waiter).reason == "Waiting for the semaphore erp."
    flag.touch()
    assert server.when(waiter).status == "SUCCESS"


def test_no_command_outlives_a_killed_worker_and_a_one_off_does_not_run_again(server):
    soon = (datetime.now(UTC) + timedelta(seconds=3)).isoformat()
    once = server.define(command="true", triggers=[{"at": soon}])
    wait_until(lambda: server.history(once, status="SUCCESS"))
    key = server.begin(command=TestStopping.STUBBORN)
    processes = processes_named_by(server, key)

    for role in ("worker", "beat"):
        server.site.processes[0].child(role).kill()
    run = server.when(key)
    assert (run.status, run.reason_code) == ("UNABLE_TO_DETERMINE", "executor_restarted")
    assert [process for process in processes if is_alive(process)] == []

    after = server.define(command="true", triggers=[{"every": "1s"}])
    wait_until(lambda: server.history(after, status="SUCCESS"))
    server.pause(after)
    assert len(server.history(once)) == 1
