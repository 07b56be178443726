import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executors.errors import Refused
from tests.triggers.importers.reading import (
    EXPECTED,
    HERE,
    NOW,
    SAMPLES,
    crontab,
    job_of,
    only,
    revealed,
    summary,
)
from triggers.importers.crontab import read_crontab
from triggers.importers.decoding import decoded
from triggers.importers.passwords import is_password
from triggers.schedules import next_fires

VERDICTS = {"import": "imported", "import_disabled": "paused", "rejected": "refused"}
CAUSES = {
    "reboot": "at boot",
    "invalid_field": "hour field has '24'",
    "never_fires": "never fire",
    "quartz_expression": "Quartz expression",
    "missing_field": "only 4 of the five",
}
INTEGRA = (SAMPLES / "integra.crontab").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["integra.crontab", "relatorios_crlf.crontab"])
def test_each_sample_gives_its_expected_result(name):
    expected = EXPECTED[name]
    reading = read_crontab(decoded((SAMPLES / name).read_bytes(), expected["encoding"]), HERE)
    for entry, wanted in zip(reading.entries, expected["entries"], strict=True):
        assert (entry.source, entry.verdict) == (wanted["line"], VERDICTS[wanted["status"]])
        if entry.verdict == "refused":
            assert CAUSES[wanted["reason_code"]] in entry.reason
            continue
        job, zone = job_of(entry), wanted["timezone"] or HERE.timezone
        assert (job["command"], job.get("stdin")) == (wanted["command"], wanted.get("stdin"))
        assert job["triggers"] == [{"cron": wanted["cron"].upper(), "timezone": zone}]
        assert job["overlap"] == "allow"
        assert revealed(entry, "env") == wanted["env"]
        assert [address for rule in job.get("alerts", []) for address in rule["to"]] == wanted["mailto"]
        assert list(entry.upcoming) == next_fires(wanted["cron"], zone, NOW, 3)
    assert "valor-ficticio" not in repr(reading)


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (INTEGRA.replace("\n", "\r\n").encode(), None),
        (INTEGRA.replace("\n", "\r").encode(), None),
        (INTEGRA.replace("\n", " \t\n ").encode("utf-8-sig"), None),
        (INTEGRA.replace("* * ", "*\u00a0* ").rstrip().encode(), None),
        (INTEGRA.encode("utf-16"), "UTF-16"),
        (INTEGRA.encode("cp1252"), "windows-1252"),
    ],
    ids=["crlf", "cr", "bom and stray spaces", "no-break spaces", "utf-16", "cp1252"],
)
def test_a_file_as_another_editor_saves_it_gives_the_same(data, encoding):
    assert summary(read_crontab(decoded(data, encoding), HERE)) == summary(crontab(INTEGRA))


@pytest.mark.parametrize(
    ("data", "encoding"),
    [("ação".encode("cp1252"), None), ("ab".encode("utf-16-le"), None), (b"a", "klingon"), (b"a", "hex")],
)
def test_text_that_cannot_be_decoded_names_the_option(data, encoding):
    with pytest.raises(Refused, match="--encoding"):
        decoded(data, encoding)


@pytest.mark.parametrize(
    ("typed", "command", "stdin", "verdict"),
    [
        (r"date +\%F", "date +%F", None, "imported"),
        (r"printf 'a\n'", r"printf 'a\n'", None, "imported"),
        (r"cat%one%100\%", "cat", "one\n100%\n", "imported"),
        (r"echo \\%in", "echo \\\\", "in\n", "imported"),
        ("cat%", "cat", None, "imported"),
        ("date +%F", "date +", "F\n", "paused"),
        ('echo "100% sure"', 'echo "100', ' sure"\n', "paused"),
        ("touch `date +x%s`", "touch `date +x", "s`\n", "paused"),
    ],
)
def test_percent_signs(typed, command, stdin, verdict):
    entry = only(crontab(f"@daily {typed}"))
    assert (job_of(entry)["command"], job_of(entry).get("stdin"), entry.verdict) == (command, stdin, verdict)


def test_settings_are_read_as_cron_reads_them():
    lines = [
        "A = ' padded '",
        '"B C"=x # kept',
        "D=",
        "E=a=b",
        "HOME=/srv",
        "LOGNAME=x",
        "@daily run",
        "A=later",
    ]
    job = job_of(only(crontab(*lines)))
    assert job["env"] == {"A": " padded ", "B C": "x # kept", "D": "", "E": "a=b", "HOME": "/srv"}
    assert job["cwd"] == "~"


def test_an_unknown_zone_refuses_only_the_entries_under_it():
    wrong, reset = crontab(
        "CRON_TZ=America/Manus", "@daily a", 'CRON_TZ=""', "TZ=Asia/Tokyo", "@daily b"
    ).entries
    assert wrong.verdict == "refused"
    assert "America/Manaus" in wrong.reason
    assert reset.trigger.timezone == HERE.timezone


def test_a_random_delay_is_reported_and_its_entries_imported():
    reading = crontab("RANDOM_DELAY=10", "@daily run")
    assert only(reading).verdict == "imported"
    assert "RANDOM_DELAY" in only(reading).reason
    assert reading.notes[0].startswith("Line 1: RANDOM_DELAY")
    assert "env" not in job_of(only(reading))


def test_mailto_becomes_an_alert_and_says_who_gets_none():
    entry = only(crontab("MAILTO=root, ops@shop.example", "@daily run"))
    assert job_of(entry)["alerts"] == [{"to": ["ops@shop.example"]}]
    assert (entry.verdict, entry.reason.partition(",")[0]) == ("imported", "MAILTO has root")


@pytest.mark.parametrize("can_mail", [True, False])
def test_mailto_says_when_there_is_no_mail_server(can_mail):
    (note,) = read_crontab("MAILTO=ops@shop.example", replace(HERE, can_mail=can_mail)).notes
    assert ("smtp_url" in note) != can_mail


def test_a_system_crontab_has_users_and_cronies_options():
    reading = crontab(
        "# *  *  *  *  * user-name command to be executed",
        "17 * * * *\troot\tcd / && run-parts --report /etc/cron.hourly",
        "-0 1 * * * www-data -n php /srv/site/cron.php",
        "@weekly postgres vacuumdb -a",
        "0 2 * * * /usr/bin/forgot-the-user --now",
        system=True,
    )
    *jobs, refused = reading.entries
    assert [(j["name"], j["user"], j["command"]) for j in map(job_of, jobs)] == [
        ("cron.hourly", "root", "cd / && run-parts --report /etc/cron.hourly"),
        ("cron", "www-data", "php /srv/site/cron.php"),
        ("vacuumdb", "postgres", "vacuumdb -a"),
    ]
    assert "has a user" in refused.reason


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0~30 2 * * * run", "random range"),
        ("~ 2 * * * run", "random range"),
        ("@every 5m run", "Cron has no '@every'"),
        ("0 0 L * * run", "no such form"),
        ("0 0 * * 1#2 run", "no such form"),
        ("0 0 * * FRIL run", "no such form"),
        ("0/5 * * * * run", "Write 0-59/5"),
        ("0 22-2 * * * run", "do not wrap"),
        ("*/90 * * * * run", "every: 90m"),
        ("0 0 12 ? * MON run", "Quartz"),
        ("0 */5 * * * * run", "Quartz"),
        ("0 0 * * *", "no command"),
        ("0 0 * * * root run", "--system"),
        ("# 0 25 * * * run", "hour field"),
        ("export PGPASSWORD=hunter2", "neither an entry nor a setting"),
        ('PGPASSWORD="hunter2', "closing quote"),
    ],
)
def test_what_has_no_faithful_equivalent_is_refused(line, cause):
    entry = only(crontab(line))
    assert entry.verdict == "refused"
    assert cause in entry.reason
    assert "hunter2" not in entry.reason


@pytest.mark.parametrize(
    "fields", ["0 0 * JUL fri-sun", "0 0 * * 5-7", "0 0 */100,1-7 * MON", "*/60 * * * wed"]
)
def test_unusual_fields_that_cron_takes(fields):
    assert only(crontab(f"{fields} run")).trigger.cron == fields.upper()


def test_only_the_comments_right_above_an_entry_describe_it():
    reading = crontab(
        "# About the file",
        "",
        "# For example:",
        "# 0 5 * * 1 tar -zcf /var/backups/home.tgz /home/",
        "# m h  dom mon dow   command",
        "# ---- Backups ----",
        "#PGPASSWORD=old one",
        "# 2 copies of 3 sets a day",
        "# * * * * * * * * *",
        "@daily backup",
        "@daily other",
    )
    descriptions = [job_of(entry).get("description") for entry in reading.entries]
    assert descriptions == ["Backups\n2 copies of 3 sets a day", None]


def sample(name, *, system):
    return crontab((SAMPLES / f"{name}.crontab").read_text(), system=system).entries


def test_jobs_are_named_for_their_programs():
    names = [job_of(entry)["name"] for entry in sample("job-names", system=True)]
    assert names == ["nightly", "renew", "export"]


def test_users_with_no_home_folder_are_imported():
    found = [(entry.verdict, job_of(entry)["user"]) for entry in sample("no-home", system=True)]
    assert found == [("imported", "nobody"), ("imported", "www-data")]


@pytest.mark.parametrize(
    ("name", "system", "verdict"), [("user-column", False, "paused"), ("no-user-column", True, "refused")]
)
def test_a_crontab_of_the_other_kind_names_the_option(name, system, verdict):
    (entry,) = sample(name, system=system)
    assert entry.verdict == verdict
    assert "--system" in entry.reason


@pytest.mark.parametrize(
    ("rest", "as_users", "as_system"),
    [
        ("ana.lima cd /srv && ./close.sh", "paused", "imported"),
        ("shop LANG=C close", "paused", "imported"),
        ("shop [ -x /opt/a ] && /opt/a", "paused", "imported"),
        ("shop php poll.php", "paused", "imported"),
        ("postgres ls -l", "paused", "imported"),
        ("php /srv/poll.php", "imported", "refused"),
        ("python3.11 poll.py", "imported", "refused"),
        ("find /tmp -delete", "imported", "refused"),
        ("backup.sh daily", "imported", "refused"),
        ("vacuumdb --all", "imported", "refused"),
        ("report > /tmp/out", "imported", "refused"),
        ("certbot renew", "imported", "refused"),
        ("git pull", "imported", "refused"),
    ],
)
def test_a_user_is_told_from_a_program(rest, as_users, as_system):
    verdicts = [only(crontab(f"@daily {rest}", system=system)).verdict for system in (False, True)]
    assert verdicts == [as_users, as_system]


@pytest.mark.parametrize(("typed", "cause"), [("GMT-3", "ahead of UTC"), ("BRT", "America/Sao_Paulo")])
def test_a_zone_that_cron_read_otherwise_is_refused(typed, cause):
    entry = only(crontab(f"CRON_TZ={typed}", "@daily run"))
    assert entry.verdict == "refused"
    assert cause in entry.reason


@pytest.mark.parametrize(
    "key", ["PGPASSWORD", "MYSQL_PWD", "DB_PASS", "smtp.senha", "apiKey", "AWS_SECRET_ACCESS_KEY", "GH_TOKEN"]
)
def test_names_of_passwords(key):
    assert is_password(key, "x")
    assert not is_password(key, "")


@pytest.mark.parametrize(
    "key", ["PGPASSFILE", "TOKEN_PATH", "PWD", "OLDPWD", "BYPASS", "cache_key", "PASSIVE"]
)
def test_names_that_only_look_like_them(key):
    assert not is_password(key, "/srv/x")


def test_a_url_with_a_password_is_a_secret():
    entry = only(crontab("DB=postgres://app:hunter2@db/app", "@daily run"))
    assert job_of(entry)["env"] == {"DB": {"secret": "DB"}}


def test_a_password_before_the_command_becomes_a_secret_and_still_reaches_it():
    entry = only(crontab("DB_PASS=outer", "@daily A=1 DB_PASS='in ner' printenv DB_PASS A; echo $DB_PASS"))
    assert "in ner" not in repr(entry)
    assert entry.reason == ""
    env = revealed(entry, "env")
    shown = subprocess.check_output(["/bin/sh", "-c", job_of(entry)["command"]], env=env, text=True)
    assert shown == "in ner\n1\nouter\n"


@pytest.mark.parametrize(
    ("command", "warned"),
    [
        ("mysqldump -u app -phunter2 db", True),
        ("curl -u app:hunter2 x", True),
        ('run --password="$P"', False),
    ],
)
def test_a_password_inside_a_command_is_pointed_out(command, warned):
    assert ("password" in only(crontab(f"@daily {command}")).reason) == warned


def test_too_many_entries_are_refused_whole():
    with pytest.raises(Refused, match="at most 10,000 entries"):
        crontab(*["@daily run"] * 10_001)


WORDS = [
    "*",
    "*/5",
    "0",
    "7",
    "1-5",
    "mon",
    "L",
    "~",
    "?",
    "@daily",
    "-",
    "-n",
    "root",
    "A=",
    "'",
    "%",
    "\\",
    "é",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(WORDS) | st.text('*0159,-/#="%a\x1b ', max_size=4), max_size=9), st.booleans()
)
def test_no_line_is_dropped_without_a_word(words, system):
    line = " ".join(words).strip()
    entries = crontab(line, system=system).entries
    assert len(entries) == 1 or not line or line.startswith("#") or "=" in line
    assert all(entry.reason or len(entry.upcoming) == 3 for entry in entries)


def test_a_no_break_space_in_a_command_is_pointed_out():
    assert "U+00A0" in only(crontab("@daily ls\xa0-l")).reason
