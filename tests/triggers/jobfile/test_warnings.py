import pytest

from triggers import jobfile


def warnings(content):
    return jobfile.read(content).warnings("America/New_York")


def about_job(keys):
    return warnings(f"jobs:\n- name: a\n  {keys}\n")


def about_trigger(keys):
    return about_job(f"command: x\n  triggers: [{{{keys}}}]")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("every: 1M", "line 4, jobs[0].triggers[0].every: '1M' is read as 1m. M is minutes"),
        ("every: 1M15d", "read as 15d1m"),
        ("every: 1.30h", "read as 1h18m"),
        ("every: 3.600", "read as 3s600ms"),
        ("every: 0600", "read as 10m"),
        ("every: 1m30m", "read as 31m"),
        ("cron: 0 0 12 * ?", "minute 0, hour 0, day 12"),
        ("cron: '* 6 * * *'", "every minute"),
        ("cron: '* 0/5 * * * ?'", "every second"),
        ("cron: '*/45 * * * *'", "*/45 means 0,45"),
        ("cron: 0 0 0/5 * * ?", "0/5 means 0,5,10,15,20"),
        ("cron: 0 0 */10 * *", "means 1,11,21,31"),
        ("cron: 0 0 13 * FRI", "and also on every weekday FRI"),
        ("cron: 0 0 9 ? * 1-5", "1-5 is SUN-THU"),
        ("every: 1h, timezone: Etc/GMT-3", "Etc/GMT-3 is UTC+03:00"),
        ("every: 1h, timezone: -3", "'-3' is saved as Etc/GMT+3"),
        ("every: 1h, timezone: EST", "write America/New_York"),
        ("at: 2027-03-01T09:00Z, timezone: America/Sao_Paulo", "it is 2027-03-01T06:00"),
        ("at: 2027-03-14T02:30", "in America/New_York, so it is read as 2027-03-14T03:00"),
        ("every: 1h, params: {a: 007}", "triggers[0].params.a: 007 is read as the number 7"),
    ],
)
def test_a_surprising_schedule_is_explained(keys, expected):
    (warning,) = about_trigger(keys)
    assert expected in warning


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("http: {url: 'http://h/', body: {zip: 01310}}", "http.body.zip: 01310 is read as the number 1310"),
        ("python: f\n  args: [1, +5511999990000]", "args[1]: +5511999990000 is read as"),
        (
            "python: f\n  params: {a: [{version: 3.10}]}",
            "a[0].version: 3.10 is read as the number 3.1.",
        ),
        ("python: f\n  params: {commit: 12e3}", "12000.0"),
        ("python: f\n  params: {a: 0x1F}", "number 31"),
        ("python: f\n  params: {a: 0.12345678901234567891}", "number 0.12345678901234568"),
        ("python: f\n  params: {price: 1,50}", "line 4: Between braces a comma ends a value"),
        ("python: f\n  params: {a: $HOME}", "not expanded"),
        ('command: echo "ação #5"', "line 3: YAML takes ` #` for a comment"),
        ('command: x\n  env: {PATH: "/opt/bin:$PATH"}', "env.PATH: PATH is taken as written"),
        ("command: x\n  env: {A: ~/bin}", "A is taken as written"),
        ("command: x\n  env: {DAY: $(date)}", "DAY is taken as written"),
        ("command: x\n  cwd: $HOME/x", "`cwd` is taken as written"),
        ("command: ls\xa0-l", "holds U+00A0"),
        ("command: rsync \u2013delete a b", "holds U+2013"),
        ("command: echo \u201ca b\u201d", "holds U+201C"),
        ("command: x\n  cwd: ~", "a bare ~ means no value"),
        ("http: https://h/${id}", "`url` is taken as written"),
        ("http: {url: 'http://h/', headers: {X-Key: $KEY}}", "X-Key is taken as written"),
        ("command: x\n  retries: {attempts: 1, delay: 5m}", "retries.delay: With 1 attempt"),
        ("command: x\n  retries: {attempts: 1.000}", "'1.000' is read as 1."),
        ("command: x\n  alerts: {to: a@b.example, no_success_for: 1M}", "alerts[0].no_success_for: '1M'"),
        ("command: x\n- {name: .., command: x}", "jobs[1].name: The API cannot reach"),
        ("command: x\n- {name: a/./b, command: x}", "The API cannot reach"),
        ("command: x\n- {name: a\u200bb, command: x}", "U+200B"),
        ("command: x\nsemaphores: {erp: 2.000}", "line 4, semaphores.erp: '2.000' is read as 2."),
        ("command: x\ncalendars: {c: {optional: true}}", "closes nothing"),
        ("http:\n    url: http://h/\n    body:\n      a:\xa01", "line 6: This line has a no-break space"),
    ],
)
def test_a_surprising_value_is_explained(keys, expected):
    (warning,) = about_job(keys)
    assert expected in warning


@pytest.mark.parametrize(
    "keys",
    [
        *(f"every: {typed}" for typed in ("90", "5m", "1H30M", "1.5h", "0.25h", "1500MS", "1s1.234ms")),
        *(f"cron: '{typed}'" for typed in ("* * * * *", "*/15 6-22 * * 1-5", "0-59/7 * * * *", "@daily")),
        *(f"cron: '{typed}'" for typed in ("* * * * * ?", "0 0 9 1/1 * ? *", "0 0 9 ? * MON#2")),
        "at: 2027-03-01T09:00Z",
        "at: '2027-03-01T09:00-03:00', timezone: America/Sao_Paulo",
        "every: 1h, end: '9999-12-31T23:59', timezone: Asia/Tokyo",
    ],
)
def test_a_plain_schedule_has_no_warning(keys):
    assert about_trigger(keys) == []


@pytest.mark.parametrize(
    "keys",
    [
        "python: f\n  params: {a: '01310', b: 0, c: -1.5, d: 2.0, e: 1e-05, f: , g: {secret: 007}, h: R$ 5}",
        "command: echo $HOME it's \"a\" # why\n  env: {A: 007, B: pa$word, C: a~b}\n  cwd: '~'",
        "command: x\n  description: 'Note:\xa0é'\n  env: {É: é, A: , B: }\n  retries: {attempts: 1}",
        "command: echo '\u201ca\xa0b\u201d' \u2013 é",
        "http: https://h/odata?$filter=x&$top=5",
    ],
)
def test_a_plain_value_has_no_warning(keys):
    assert about_job(keys) == []


def test_no_warning_quotes_what_may_be_a_password():
    (warning,) = about_job("command: x\n  env: {KEY: hunter$TWO}")
    assert "hunter" not in warning
    assert "TWO" not in warning


def test_only_the_first_twenty_are_listed():
    found = warnings("jobs:\n" + "".join(f"- {{name: j{n}, command: x, timeout: 1M}}\n" for n in range(50)))
    assert [one.partition(",")[0] for one in found[:-1]] == [f"line {n}" for n in range(2, 22)]
    assert "more warnings" in found[-1]
