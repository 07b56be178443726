"""What a Python job's subprocesses print, in the test's own process."""

import asyncio
import os
import posix
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from orchestration.running.capture import Capture
from orchestration.running.output import Output
from orchestration.runtime.python_internals import thread_ids
from scheduler_project import job, testing
from tests.support.waiting import wait_until

SECRET = "s3cret-é"
BOTH = f"echo out {SECRET}; echo err {SECRET} >&2"


@pytest.fixture
def run(capfd):
    """`with run() as printed` is one run, whose output is then `printed.text`. None may reach the log."""

    @cache
    def capture():
        """Not made during the setup: `capfd` gives the test other files, and those are its log."""
        return Capture(bystanders=thread_ids() - {threading.get_ident()})

    @contextmanager
    def one(limit=1_000_000):
        output = Output(limit, [SECRET])
        capture().begin(output, "test/1")
        try:
            yield output
        finally:
            capture().end()
        report = output.take(last=True)
        output.text = "".join(chunk.text for chunk in report.chunks) if report else ""

    yield one
    capture().uninstall()
    assert "s3cret" not in "".join(capfd.readouterr())


async def awaited():
    await (await asyncio.create_subprocess_shell(BOTH)).wait()


def reopened():
    with Path("/dev/stdout").open("a") as log:
        subprocess.run(BOTH, shell=True, stdout=log, stderr=log)


WAYS = {
    "reopened": reopened,
    "inherited": lambda: subprocess.run(BOTH, shell=True),
    "sys.stdout": lambda: subprocess.run(BOTH, shell=True, stdout=sys.stdout, stderr=sys.stderr),
    "numbers": lambda: subprocess.run(BOTH, shell=True, stdout=2, stderr=1),
    "merged": lambda: subprocess.run(BOTH, shell=True, stderr=subprocess.STDOUT),
    "by position": lambda: subprocess.Popen(["sh", "-c", BOTH], -1, None, None, None, None, None).wait(),
    "os.system": lambda: os.system(BOTH),
    "asyncio": lambda: asyncio.run(awaited()),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_stands_masked_between_the_jobs_own_lines(run, way):
    with run() as printed:
        print("before")
        WAYS[way]()
        print("after")
    assert printed.text == "before\nout ***\nerr ***\nafter\n"


def test_what_the_job_takes_or_sends_elsewhere_is_left_to_it(run, tmp_path):
    with run() as printed, (tmp_path / "file").open("w") as file:
        assert subprocess.check_output(BOTH, shell=True, text=True) == f"out {SECRET}\n"
        with os.popen(BOTH) as pipe:
            assert pipe.read() == f"out {SECRET}\n"
        subprocess.run(BOTH, shell=True, stdout=file, stderr=subprocess.DEVNULL)
        log = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            subprocess.run(["echo", "redirected"])
        finally:
            os.dup2(log, 1)
            os.close(log)
    assert printed.text == "err ***\n" * 2
    assert (tmp_path / "file").read_text() == f"out {SECRET}\nredirected\n"


@pytest.mark.parametrize("command", ["true", "exit 3", b"exit 255", "kill -TERM $$"])
def test_os_system_gives_the_status_that_it_always_did(run, command):
    with run():
        assert os.system(command) == posix.system(command)


def test_os_system_passes_on_what_c_code_has_put_in_the_environment(run):
    os.putenv("SET_BY_C", "seen")
    with run() as printed:
        os.system("echo $SET_BY_C")
    os.unsetenv("SET_BY_C")
    assert printed.text == "seen\n"


def test_a_secret_that_comes_in_halves_is_masked_whatever_is_printed_between(run):
    with run() as printed:
        cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, bufsize=0)
        cat.stdin.write(b"key " + SECRET.encode()[:-1])
        wait_until(lambda: printed.take())
        print("meanwhile")
        cat.communicate(SECRET.encode()[-1:] + b" and s3")
    assert printed.text == "meanwhile\n*** and s3"


def test_far_more_than_a_pipe_holds_does_not_block_it(run):
    with run(limit=1000) as printed:
        subprocess.run(["seq", "500000"], timeout=60)
    assert (printed.text[:4], printed.text[-7:]) == ("1\n2\n", "500000\n")


def test_a_background_child_lives_on_and_reaches_no_later_run(run):
    with run() as first:
        child = subprocess.Popen(["sh", "-c", "echo early; read go; seq 100000"], stdin=subprocess.PIPE)
        wait_until(lambda: first.take())
    with run() as second:
        child.communicate(b"go\n", timeout=60)
    assert (child.returncode, second.text) == (0, "")


def test_a_run_leaves_no_descriptor_and_no_thread(run):
    def pipes_and_pollers():
        found = set()
        for link in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):
                found.add((link.name, str(link.readlink())))
        return {entry for entry in found if entry[1].startswith(("pipe:", "anon_inode:"))}

    before = pipes_and_pollers()
    with run():
        subprocess.run(["true"])
        with pytest.raises(FileNotFoundError):
            subprocess.run(["no-such-program"])
    assert pipes_and_pollers() <= before
    assert "subprocesses" not in [thread.name for thread in threading.enumerate()]


def test_a_jobs_fork_prints_nowhere_and_needs_no_lock(run):
    held, forked = threading.Event(), threading.Event()

    class Slow(str):
        __slots__ = ()

        def __len__(self):  # The output asks for it with its lock held.
            held.set()
            return int(forked.wait())

    with run() as printed:
        writer = threading.Thread(target=printed.write, args=[Slow("x")])
        writer.start()
        held.wait()
        if not (pid := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                print("from the fork")
                os._exit(subprocess.call(BOTH, shell=True))
            finally:
                os._exit(1)
        forked.set()
        writer.join()
        assert os.waitpid(pid, 0)[1] == 0
    assert printed.text == "x"


def test_nothing_is_lost_when_signals_cut_the_jobs_prints_short(run):
    class Cut(BaseException):
        pass

    def cut(number, frame):
        if armed and armed.pop():
            raise Cut

    def print_until_cut():
        armed.append(True)
        while armed:
            print(end="")

    armed, before = [], signal.signal(signal.SIGVTALRM, cut)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with run(limit=10_000_000) as printed:
            child = subprocess.Popen(["seq", "300000"])
            while child.poll() is None:
                with suppress(Cut):
                    print_until_cut()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert printed.text.split() == [str(number + 1) for number in range(300_000)]


def test_a_wrapper_that_was_there_first_gets_its_arguments_as_they_were_given(monkeypatch):
    start = subprocess.Popen.__init__

    def without_input(self, *args, **options):
        start(self, *args, **{"stdin": subprocess.DEVNULL, **options})

    monkeypatch.setattr(subprocess.Popen, "__init__", without_input)
    handler = job("wrapped")(lambda ctx: subprocess.call(["sh", "-c", "cat; echo done"]))
    assert testing.run(handler).output == "done\n"
    assert subprocess.Popen.__init__ is without_input


@pytest.mark.parametrize("name", ["os.system", "subprocess.Popen"])
def test_a_mock_in_a_projects_test_stays_in_place(name, tmp_path):
    @job("mocked")
    def mocked(ctx):
        (os.system if name == "os.system" else subprocess.Popen)(f"touch {tmp_path}/ran")

    with mock.patch(name) as stand_in:
        testing.run(mocked)
    assert (stand_in.call_count, list(tmp_path.iterdir())) == (1, [])


def test_outside_a_run_it_writes_where_it_always_did(run, capfd):
    with run():
        pass
    subprocess.run(["echo", "no run"])
    assert "no run\n" in capfd.readouterr().out
