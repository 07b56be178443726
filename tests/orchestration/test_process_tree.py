import signal
import subprocess
from contextlib import suppress

import psutil

from orchestration.running import process_tree


def test_a_shell_gets_its_signal_before_its_child_does():
    script = "trap 'echo bye; exit' TERM; sleep 600 & echo $!; wait"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, text=True) as shell:

        class Child(psutil.Process):
            def send_signal(self, number):
                """As on a busy machine, the sender does not go on until the shell has had its turn."""
                super().send_signal(signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    shell.wait(30)

        process_tree.send([Child(int(shell.stdout.readline())), psutil.Process(shell.pid)], signal.SIGTERM)
        assert shell.stdout.read() == "bye\n"
