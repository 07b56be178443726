from random import Random

import pytest

from triggers.importers.job_names import name_for
from triggers.specs import JobSpec

ENV = {"PHP": "/usr/bin/php8.2", "BACKUP": "/opt/dump.sh", "KEY": "hunter2", "DB": {"secret": "DB"}}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("flock -n /tmp/x.lock nice -n 10 /opt/bin/sync.sh --all", "sync"),
        ("flock -w 5 /tmp/guard -c 'cd /srv && ./close.sh'", "close"),
        ("cd /app && .venv/bin/python manage.py clearsessions", "clearsessions"),
        ("cd /app; python3.11 -m shop.reports daily", "shop.reports"),
        ("php -d memory_limit=1G artisan schedule:run >> /dev/null 2>&1", "schedule-run"),
        ("java -cp /opt/lib -Xmx1g -jar /opt/billing.jar", "billing"),
        ('[ "$(date +%d)" = 01 ] && LANG=C close-month', "close-month"),
        ("if [ -x /opt/tidy ] && ! pgrep tidy; then /opt/tidy; fi", "tidy"),
        ("command -v collect > /dev/null && collect 1 1", "collect"),
        ("sleep $((RANDOM % 60)); timeout -k 5 10m /opt/beat.py", "beat"),
        ("sleep $[ ( $RANDOM % 60 ) + 1 ]m && /opt/beat.py", "beat"),
        ("python3 -c 'import time; time.sleep(9)' && certbot -q renew", "certbot-renew"),
        ("(date; echo start; /opt/load.sh) 2>&1 | logger -t load", "load"),
        (". /etc/profile; mkdir -p /tmp/x && >/tmp/x/log /opt/load.sh", "load"),
        ("for d in /srv/*; do /opt/index.sh $d; done", "index"),
        ("bash -lc 'cd /app && bundle exec rake db:sweep'", "rake-db-sweep"),
        ("sudo -u postgres vacuumdb -a", "vacuumdb"),
        ("su - shop -c '/opt/mail.sh now'", "mail"),
        ("runuser -u shop -- /opt/mail.sh", "mail"),
        ("docker exec -u www-data cloud php -f /var/www/cron.php", "cron"),
        ("systemctl reload nginx", "systemctl-reload-nginx"),
        ("find /var/cache/thumbs -mtime +7 -delete", "find-thumbs"),
        ("curl -fsS https://ping.example/hunter2", "curl-ping.example"),
        ("curl https://hunter2:a/b@ping.example/", "curl"),
        ("$PHP /srv/poll.php", "poll"),
        ("$PHP artisan inspire", "inspire"),
        ("${BACKUP} --full", "dump"),
        ("$HOME/bin/tidy", "tidy"),
        ("$KEY", "key"),
        ("echo ran", "echo"),
        ("sleep 5", "sleep"),
        (":", "job"),
    ],
)
def test_a_job_is_named_for_the_program_that_does_the_work(command, name):
    assert name_for(command, ENV) == name


def test_any_command_gets_a_valid_name():
    random = Random(1)
    words = [
        *"(){};|&'\"`$<>./-",
        "..",
        "''",
        "sh",
        "-c",
        "-u",
        "sudo",
        "$PHP",
        "$A",
        "curl",
        "http://[",
        "é",
    ]
    for _ in range(2000):
        command = random.choice([" ", ""]).join(random.choices(words, k=random.randint(1, 8)))
        name = name_for(command, ENV | {"A": "/bin/env $A"})
        assert JobSpec.parse({"name": name, "command": "x"}).name == name.strip(".")
