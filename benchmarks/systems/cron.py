"""Debian's cron. It has private mounts, so that it reads and runs none of this machine's crontabs."""

import math
import time

from benchmarks.systems.system import System

PROGRAM = "/usr/sbin/cron"
_PRIVATELY = f"""
set -e
mount --bind cron.d /etc/cron.d
mount --bind /dev/null /etc/crontab
mount -t tmpfs none /var/spool/cron
mount -t tmpfs none /run
mkdir /var/spool/cron/crontabs
exec {PROGRAM} -f -L 0
"""
_COMMANDS = {
    "requests": "exec curl --silent --noproxy '*' {BENCH_URL}/{name}",
    "commands": "JOB_NAME={name}; {BENCH_COMMAND}",
}


class Cron(System):
    name = "cron"
    title = "Debian's cron"
    pools = ("a process for each job",)
    light_workers = "processes"

    def start_next_minute(self, names):
        """Starts it with these waiting jobs, and returns when they are due. It knows no seconds."""
        due = math.ceil((time.time() + 2) / 60) * 60
        lines = [
            f"{time.localtime(due).tm_min} * * * * root "
            + _COMMANDS[name.partition("-")[0]].format(name=name, **self.variables)
            for name in names
        ]
        (self.folder / "cron.d").mkdir(exist_ok=True)
        (self.folder / "cron.d/jobs").write_text("\n".join(['MAILTO=""', *lines, ""]))
        self.stamps.forget()
        self.launch("cron", "unshare", "--mount", "sh", "-c", _PRIVATELY)
        return due

    def discard_backlog(self):
        """It keeps none."""

    def version(self):
        return self.run("dpkg-query", "--show", "--showformat", "${Version}", "cron")
