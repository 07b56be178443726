"""Real jobs through Beat, the router and a Celery worker, on both storages."""

import os
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from tests.support.janitor import is_alive
from tests.support.receivers import Webhook
from tests.support.waiting import wait_until
from tests.support.worker import helper_of


def temporary_files_of_a_step(server):
    """Begins a step that goes on running. Gives its script, and the folder for its result."""
    named = server.site.folder / f"named-{uuid4().hex}"
    script = f'#!/bin/sh\necho "$0" "${{JOB_RESULT%/*}}" > {named}\nexec sleep 600'
    server.begin(steps=[{"name": "a", "command": script}])
    paths = list(map(Path, wait_until(lambda: named.exists() and named.read_text().split())))
    assert [path.exists() for path in paths] == [True, True]
    return paths


def test_a_one_off_of_a_bare_handler_is_moved_and_runs_at_its_time(server):
    at = datetime.now(UTC) + timedelta(seconds=3)
    server.site.cli("run", "greet", "--key", "moved", "--at", "2100-01-01T00:00Z")
    moved = server.site.json("run", "greet", "--key", "moved", "--at", at.isoformat(), "--data", "word=hi")
    run = server.when(moved["id"])
    assert (run.status, server.one_offs()) == ("SUCCESS", [])
    assert datetime.fromisoformat(run.started_at) >= at
    assert "hi from greet of default" in server.logs(run.id)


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


def test_a_request_is_made_with_its_secret_and_can_be_stopped(server):
    with Webhook() as hook:
        url = f"http://127.0.0.1:{hook.server_port}/"
        request = {"url": url, "headers": {"X-Key": {"secret": "TOKEN"}}, "body": {"n": 1}}
        assert (server.outcome(http=request).status, hook.received) == ("SUCCESS", [{"n": 1}])
        hook.answering.clear()
        run = server.outcome(http=request, timeout="1s")
        hook.answering.set()
    assert (run.status, run.reason_code) == ("INTERRUPTED", "timeout")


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
        script = (
            'env | cut -c-80 | grep -E "^(JOB|PLAIN|HIDDEN|AGENDA|DATABASE|BROKER|DJANGO|OTEL)"; pwd; cat'
        )
        run = server.outcome(
            command=f'{script}; [ "$HIDDEN" = t0p-"s3cret" ]', env=env, cwd="sub dir", stdin="typed"
        )
        *variables, folder, typed = run.output.splitlines()
        got = dict(line.split("=", 1) for line in variables)
        assert (run.status, Path(folder).name, typed) == ("SUCCESS", "sub dir", "typed")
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

    def test_a_script_is_run_by_its_own_interpreter(self, server):
        run = server.outcome(command="#!/bin/bash\nif [[ -d / ]]; then echo backing up; fi")
        assert (run.status, run.output) == ("SUCCESS", "backing up\n")
        run = server.outcome(command="#!/bin/sh -e\nfalse\necho went on")
        assert (run.status, run.output) == ("FAIL", "")
        run = server.outcome(command="#!/usr/bin/env python3\nprint(input(), __file__)", stdin="typed")
        typed, script = run.output.split()
        assert (typed, Path(script).exists()) == ("typed", False)
        assert "/no/such/shell" in server.outcome(command="#!/no/such/shell\ntrue").reason

    def test_a_background_child_lives_on_and_may_write(self, server):
        wait = "until [ -e go-on ]; do sleep 0.05; done"
        run = server.outcome(command=f"nohup sh -c '{wait}; echo a line; touch alive.flag' & echo started")
        assert (run.status, run.output) == ("SUCCESS", "started\n")
        server.site.write("go-on", "")
        wait_until((server.site.folder / "alive.flag").exists)

    def test_output_that_passes_through_a_slow_child_is_kept(self, server):
        script = "exec > >(sleep 0.3; tee job.log) 2>&1; echo one; echo two"
        assert server.outcome(command=script, env={"SHELL": "/bin/bash"}).output == "one\ntwo\n"

    def test_it_inherits_no_ignored_signal_and_no_descriptor(self, server):
        run = server.outcome(command="grep -E '^Sig(Ign|Blk)' /proc/self/status | cut -f2; ls /proc/$$/fd")
        blocked, ignored, *descriptors = run.output.split()
        # glibc keeps signals 32 and 33 for itself. `make` leaves them ignored, and no program can undo that.
        assert (int(blocked, 16), int(ignored, 16) & ~(0b11 << 31), descriptors) == (0, 0, ["0", "1", "2"])

    def test_with_no_home_folder_it_runs_in_the_root(self, server):
        assert server.outcome(command="pwd", cwd="~", env={"HOME": "/no/such/home"}).output == "/\n"

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a command as another user")
    def test_as_another_user_it_has_that_users_rights_and_its_own_streams(self, server):
        script = "#!/bin/sh -e\nid -un; id -G; cat /dev/stdin > /dev/stdout; pwd > /dev/stderr"
        run = server.outcome(command=script, user="nobody", stdin="typed\n", cwd="~")
        assert (run.status, run.output.split()) == ("SUCCESS", ["nobody", "65534", "typed", "/"])
        closed = server.outcome(command="echo entered", user="nobody", cwd=str(server.site.home))
        assert (closed.status, "entered" in closed.output) == ("FAIL", False)
        assert server.outcome(command="find . -maxdepth 0", user="nobody").status == "SUCCESS"

    def test_a_script_that_signals_its_own_group_harms_only_itself(self, server):
        run = server.outcome(command="kill 0")
        assert (run.status, run.reason) == ("FAIL", "The command was ended by SIGTERM.")

    def test_what_it_leaves_in_the_background_does_not_hold_the_run_open(self, server):
        run = server.outcome(command="sleep 600 & echo pids $!")
        [left] = server.processes_of(run.id)
        left.kill()
        assert run.status == "SUCCESS"


class TestFunctions:
    def test_it_gets_its_context_and_parameters_and_its_output_is_kept(self, server):
        name = server.define(python="greet", params={"word": "oi", "token": {"secret": "TOKEN"}})
        run = server.when(server.run(name, {"word": "olá"}).id)
        expected = f"INFO olá from {name} of default, attempt 1\nprinted ***\nWARNING a library's line\n"
        assert (run.status, server.logs(run.id)) == ("SUCCESS", expected)

    def test_what_its_subprocess_prints_is_its_output_and_costs_no_process(self, server):
        def output():
            return server.outcome(python="shells-out", params={"script": "echo $TOKEN"}).output

        assert output().startswith("***\npids")
        wait_until(lambda: output() == output(), message="its process is not used again")

    def test_its_background_child_may_write_after_the_pool_process_has_gone(self, server):
        script = "(until [ -e write-now ]; do sleep 0.05; done; echo $TOKEN; touch written.flag) &"
        run = server.outcome(python="shells-out", params={"script": script, "last": True})
        wait_until(lambda: not server.any_alive(run.id))
        server.site.write("write-now", "")
        wait_until((server.site.folder / "written.flag").exists)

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

    def test_a_secret_can_be_read_inside_a_transaction(self, server):
        assert server.outcome(python="reads-in-a-transaction").output == "10\n"

    def test_celerys_signal_reaches_each_pool_process(self, server):
        assert server.outcome(python="initialized").output == "True\n"

    def test_parameters_larger_than_a_socket_arrive_whole(self, server):
        word = "é" * 15_000
        assert server.outcome(python="greet", params={"word": word, "token": word}).status == "SUCCESS"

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
        processes = server.processes_of(key)
        server.stop(key)
        run = server.when(key)
        assert (run.status, run.reason_code) == ("INTERRUPTED", "stopped")
        assert [process for process in processes if is_alive(process)] == []

    def test_a_timeout_asks_politely_first(self, server):
        def once_its_trap_was_set():
            """On a busy machine, the shell may not get that far within the second."""
            script = "trap 'echo bye; exit 0' TERM; echo set; sleep 600 & wait"
            run = server.outcome(command=script, timeout="1s")
            return run.output and run

        run = wait_until(once_its_trap_was_set)
        assert (run.status, run.reason_code, run.output) == ("INTERRUPTED", "timeout", "set\nbye\n")
        assert run.duration >= 1
        assert run.dead_letter

    def test_a_python_jobs_subprocess_has_its_last_words(self, server):
        script = "trap 'echo bye $TOKEN; exit' TERM; sleep 600 & echo pids $$; wait"
        key = server.begin(python="shells-out", params={"script": script})
        server.processes_of(key)
        server.stop(key)
        assert server.when(key).status == "INTERRUPTED"
        assert "bye ***\n" in server.logs(key)

    def test_stopping_three_at_once_and_one_again_harms_no_other(self, server):
        keys = [server.begin(python="tidy") for _ in "ABC"]
        for key in keys:
            server.processes_of(key)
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


class TestTasks:
    def test_its_own_time_limits_hold(self, server):
        run = server.outcome(task="overruns", timeout="1h")
        assert (run.status, run.reason) == ("INTERRUPTED", "Stopped at its timeout of 1s.")
        run = server.outcome(task="overruns-softly")
        assert (run.status, run.output) == ("SUCCESS", "wrapped up\n")

    def test_its_retries_are_attempts_with_their_delay_and_their_arguments(self, server):
        last = server.wait(server.begin(task="insists", params={"token": {"secret": "TOKEN"}}), timeout=60)
        attempts = server.attempts(last.id)
        assert [(one.status, one.cause, one.dead_letter) for one in attempts] == [
            ("FAIL", "manual", False),
            ("FAIL", "retry", False),
            ("FAIL", "retry", True),
        ]
        assert {one.reason for one in attempts} == {"Raised ConnectionError: not yet"}
        for number, one in enumerate(attempts):
            assert server.logs(one.id).startswith(f"try {number} page {number + 1} ***\n")
        for earlier, later in pairwise(attempts):
            waited = datetime.fromisoformat(later.started_at) - datetime.fromisoformat(earlier.finished_at)
            assert waited >= timedelta(seconds=1)
        assert "t0p" not in str(server.site.query("SELECT * FROM orchestration_execution"))

    def test_autoretry_is_an_attempt_too(self, server):
        last = server.wait(server.begin(task="recovers"), timeout=60)
        assert (last.status, last.attempt) == ("SUCCESS", 2)

    @pytest.mark.parametrize("returned", [False, True])
    def test_so_is_a_retry_that_is_not_raised(self, server, returned):
        last = server.wait(server.begin(task="retries-quietly", args=[returned]), timeout=60)
        assert (last.status, last.attempt) == ("SUCCESS", 2)

    def test_one_that_rejects_its_work_has_failed(self, server):
        run = server.outcome(task="rejects")
        assert (run.status, "bad input" in run.reason) == ("FAIL", True)


class TestNothingOfARunIsLeft:
    @pytest.mark.parametrize("what", ["variable", "folder", "umask"])
    def test_what_it_changes_in_its_process_reaches_no_later_run(self, server, what):
        def seen():
            return server.outcome(python="looks-around").output

        before = seen()
        # A process that has just been started in another's place is taken first.
        wait_until(lambda: seen() == seen(), message="a tidy run's process is not used again")
        assert server.outcome(python="rearranges", params={"what": what}).status == "SUCCESS"
        assert seen().split("pids")[0] == before.split("pids")[0]

    @pytest.mark.parametrize("how", ["join", "pool"])
    def test_work_in_a_thread_ends_at_the_timeout_before_the_next_attempt_begins(self, server, how):
        beats = server.site.folder / f"beats-{how}"
        keys = {"timeout": "1s", "retries": {"attempts": 2, "delay": 0}}
        first = server.begin(python="threaded", params={"beats": str(beats), "how": how}, **keys)
        last = server.wait(first, timeout=60)
        assert (last.reason_code, last.attempt) == ("timeout", 2)
        assert not server.any_alive(first) and not server.any_alive(last.id)  # noqa: PT018
        assert beats.read_text().split() == sorted(beats.read_text().split())

    @pytest.mark.parametrize("how", ["daemon", "leave"])
    def test_a_thread_that_outlives_a_success_reaches_no_other_output(self, server, how):
        run = server.outcome(python="threaded", params={"beats": str(server.site.folder / how), "how": how})
        assert (run.status, server.any_alive(run.id)) == ("SUCCESS", False)
        assert "leak ***" in run.output
        assert ("still working: printer" in run.output) == (how == "leave")
        assert [server.outcome(python="sweeps").output for _ in range(4)] == ["clean\n"] * 4

    def test_work_handed_to_a_thread_gets_a_moment_to_finish(self, server):
        assert server.outcome(python="hands-off").output == "finished in a thread with ***\n"

    def test_garbage_buffers_and_signal_handlers_stay_with_their_run(self, server):
        assert server.outcome(python="litters").output == "finalized\n"
        assert server.outcome(python="sweeps").output == "clean\n"
        assert "cleaned up" in server.outcome(python="tidy", timeout="1s").output

    def test_a_process_that_has_grown_is_replaced(self, server):
        runs = [server.outcome(python="leaks") for _ in range(2)]
        assert [run.status for run in runs] == ["SUCCESS"] * 2
        wait_until(lambda: not any(server.any_alive(run.id) for run in runs))


class TestRunnersThatDie:
    def test_commands_die_with_the_event_loop_before_their_rows_close(self, server):
        key = server.begin(command=TestStopping.STUBBORN)
        bare = server.begin(command="echo pids $$; exec env -i sleep 600")
        processes = [*server.processes_of(key), *server.processes_of(bare)]
        files = temporary_files_of_a_step(server)
        helper_of(server.worker, "event loop").kill()
        assert [server.when(one).reason_code for one in (key, bare)] == ["process_died"] * 2
        assert [process for process in processes if is_alive(process)] == []
        assert server.outcome(command="true").status == "SUCCESS"
        assert not any(path.exists() for path in files)

    def test_a_pool_whose_fork_server_died_comes_back_and_costs_no_command(self, server):
        flag = server.site.folder / "fork-server-is-back"
        command = server.begin(command=f"echo pids $$; until [ -e {flag} ]; do sleep 0.05; done")
        python = server.begin(python="tidy")
        processes = server.processes_of(python)
        helper_of(server.worker, "fork server").kill()
        assert server.when(python).reason_code == "process_died"
        assert [process for process in processes if is_alive(process)] == []
        assert server.outcome(python="initialized").output == "True\n"
        flag.touch()
        assert server.when(command).status == "SUCCESS"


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
    processes = server.processes_of(key)

    bare = server.begin(command="echo pids $$; exec env -i sleep 600")
    python = server.begin(python="tidy")
    processes += [*server.processes_of(bare), *server.processes_of(python)]
    wait_until(lambda: server.any_alive(bare) and server.outcome(command="sleep 0.3").status == "SUCCESS")
    files = temporary_files_of_a_step(server)

    # The event loop too, so that it cannot tidy up by itself.
    for process in (helper_of(server.worker, "event loop"), server.worker):
        process.suspend()
    for process in (
        helper_of(server.worker, "event loop"),
        server.worker,
        server.site.processes[0].child("beat"),
    ):
        process.kill()
    run = server.when(key)
    assert (run.status, run.reason_code) == ("UNABLE_TO_DETERMINE", "executor_restarted")
    assert [process for process in processes if is_alive(process)] == []
    wait_until(lambda: not any(path.exists() for path in files))

    after = server.define(command="true", triggers=[{"every": "1s"}])
    wait_until(lambda: server.history(after, status="SUCCESS"))
    server.pause(after)
    assert len(server.history(once)) == 1
