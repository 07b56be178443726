import json
from random import Random

import pytest

from triggers import jobfile
from triggers.jobfile.reading import LARGEST_FILE
from triggers.specs import Invalid

SAMPLE = """\
semaphores: {erp: 2}
calendars:
  no: {country: NO, closed: [2027-01-25]}
jobs:
  - name: relatório
    command: |
      echo one
      echo two
    overlap: queue
    triggers:
      - {business_day: 5, time: 18:30, calendar: no}
"""


def read(content):
    return jobfile.read(content).document


def one_job(keys):
    return read(f"jobs:\n- name: a\n  {keys}\n").jobs[0]


def refusal(content):
    with pytest.raises(Invalid) as caught:
        read(content)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        f"%YAML 1.2\n---\n{SAMPLE}---\n",
        SAMPLE.replace("ó", "o\u0301"),
        SAMPLE.replace("overlap: queue", "Overlap:  QUEUE ").replace("business_day", "Business-Day"),
        SAMPLE.replace("overlap: queue", "overlap: queue\n    timeout:\n    env: ~"),
        json.dumps(read(SAMPLE).as_data(), indent="\t"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert read(saved) == read(SAMPLE)


def test_text_is_taken_as_it_was_typed():
    job = one_job("command: true\n  env: {A: 007, B: 1.10, C: True, D: 0x1F, E: null, F: , G: 1e3}")
    assert job.command == "true"
    assert job.env == {"A": "007", "B": "1.10", "C": "True", "D": "0x1F", "E": "null", "F": "", "G": "1e3"}


def test_parameters_follow_yaml_1_2():
    params = one_job(
        "python: f\n  params: {a: no, b: 18:30, c: 010, d: 1e3, e: 2027-01-25, f: ~, g: '1'}"
    ).params
    assert params == {"a": "no", "b": "18:30", "c": 10, "d": 1000.0, "e": "2027-01-25", "f": None, "g": "1"}


def test_anchors_share_keys_between_jobs():
    first, second = read("jobs:\n- &base {name: a, command: x, timeout: 5}\n- {<<: *base, name: b}").jobs
    assert second == first.model_copy(update={"name": "b"})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("comand: x", "line 3, jobs[0].comand: Unknown key 'comand'. Did you mean 'command'?"),
        (
            "command: x\n  cron: '* * * * *'",
            "line 4, jobs[0].cron: Unknown key 'cron'. It belongs in a trigger",
        ),
        ("description: x", "line 2, jobs[0]: The job 'a' needs one of"),
        ("command: x\n  python: y", "line 4, jobs[0].python: A job runs one thing"),
        ("command: x\n  command: y", "line 4: The key 'command' is already on line 3"),
        ("command: x\n  Command: y", "line 4, jobs[0].Command: 'command' is given twice"),
        ("command:\xa0x\n  timeout: 5", "line 3: This line has a no-break space"),
        ("command: x\n  env: {A:b}", "line 4: A key and its value have run together"),
        ("// note\n  command: x", "line 3: A comment starts with #"),
        ("command: x\n```", "Markdown fence"),
        ("command: ' '", "The command is empty"),
        ("command: [ls, -l]", "Expected one value"),
        ("command: ! grep x", "line 3: YAML would drop this `!`"),
        ("command: !!python/object:os.system x", "line 3: YAML tags are not supported"),
        ("command: echo a: b", "line 3: This is not valid YAML"),
        ("command: x\n\ttimeout: 5", "not tabs"),
        ('command: "a\\0b"', "U+0000"),
        ("command: a\0b", "line 3: This line holds a control character"),
        ("command: a\ud800", "line 3: This line holds a control character or broken text"),
        ("python: f\n  env: {A: b}", "jobs[0].env: `env` is for command jobs"),
        ("python: f\n  params:\n    a:\n    - 1\n    - .nan", "line 7, jobs[0].params.a[1]: JSON has no NaN"),
        ("python: f\n  params: {a: " + "[" * 21 + "]" * 21 + "}", "more than 20 levels"),
        ("python: f\n  params: {a: {secret: [x]}}", "jobs[0].params.a.secret"),
        ("command: x\n  env: {A: {secrets: B}}", "Expected text, or {secret: NAME}"),
        ("command: x\n  env: [A=b]", "Expected names with their values"),
        ("command: x\n  Overlap: queu", "line 4, jobs[0].overlap: 'queu' is not one of"),
        ("command: x\n  timeout: 5 minutes", "is not a duration"),
        ("command: x\n  timeout: 0", "longer than zero"),
        ("command: x\n  retries: 3", "{attempts: 3, delay: 30s}"),
        ("command: x\n  retries: {attempts: true}", "not a whole number"),
        ("command: x\n  paused: maybe", "neither true nor false"),
        ("command: x\n  tags: A, B", "in brackets"),
        ("http: example.com", "jobs[0].http.url: Expected a whole http or https URL"),
        ('http: {url: "http://h/", headers: {A: "b\\r\\nC: d"}}', "headers.A: A header's value is one line"),
        ("command: x\n  triggers:\n  - cron: */5 * * * *", "line 5: This is not valid YAML"),
        ("command: x\n  triggers:\n  - cron: * * * * *", "such as a cron expression, in quotes"),
        ("command: x\n  triggers:\n  - cron: @daily", "such as @daily, in quotes"),
        (
            "command: x\n  triggers:\n    every: 5\n    timezone: Sao Paulo",
            "line 6, jobs[0].triggers[0].timezone",
        ),
        ("command: x\n  triggers: [{at: 01/02/2027}]", "is not a date and time"),
        ("command: x\n  triggers: [{at: 2027-02-01}]", "has no time of day"),
        ("command: x\n  triggers: [{every: 5, cron: '* * * * *'}]", "A trigger has one rule"),
        ("command: x\n  triggers: [{every: 5, name: n}, {every: 6, name: n}]", "Two triggers are named"),
        ("command: x\n- {name: ' a', command: y}", "line 4, jobs[1].name: Two jobs are named 'a'"),
        ("command: x\n---\njobs: []", "line 4: A second document"),
        ("command: x\ncalendars: {c: {country: Brasil}}", "line 4, calendars.c.country: 'Brasil' is not"),
        ("command: x\ncalendars: {c: {workweek: [1, 2]}}", "Use names"),
        (
            "command: x\ncalendars: {c: {blackouts: {start: 2027-01-01T00:00, end: 2027-01-02T00:00Z}}}",
            "offset",
        ),
        ("command: x\nsemaphores: {erp: 0}", "line 4, semaphores.erp: It must be 1 or more"),
    ],
)
def test_a_fault_is_named_with_its_line_and_key(keys, expected):
    assert expected in refusal(f"jobs:\n- name: a\n  {keys}\n")


def test_several_faults_are_listed_in_the_order_of_the_file():
    lines = refusal("jobs:\n" + "- {name: a, comand: x}\n" * 50).splitlines()
    assert [line.partition(",")[0] for line in lines] == [f"line {n}" for n in range(2, 22)]


def test_a_file_that_is_empty_or_not_utf_8_says_so():
    assert "empty" in refusal("# nothing\n")
    assert refusal(SAMPLE.encode("cp1252")).startswith("line 5: This is not UTF-8")


def test_size_depth_and_aliases_are_bounded():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "Aliases expand" in refusal(bomb)
    assert "names no anchor" in refusal("jobs: &loop [*loop]")
    assert "levels deep" in refusal("[" * 100_000)
    assert "levels deep" in refusal("- " * 40)
    assert "larger than" in refusal(b" " * (LARGEST_FILE + 1))
    big = {"name": "a", "python": "f", "params": {"a": ["x" * 1000] * 300}}
    assert "256,000 characters" in refusal(json.dumps({"jobs": [big]}))


def test_a_damaged_file_is_read_or_refused_and_never_crashes():
    random, refused = Random(1), 0
    pieces = [*"[]{}:,-#&*!|>'\"\n\t ?%@\\", "<<: ", "null", "&a ", "*a", "1e999", "\x85", "- ", "{}", "[]"]
    for _ in range(1500):
        text = SAMPLE
        for _ in range(random.randint(1, 3)):
            place = random.randrange(len(text))
            text = text[:place] + random.choice(pieces) + text[place + random.randint(0, 8) :]
        try:
            document = read(text)
        except Invalid:
            refused += 1
        else:
            assert read(jobfile.dump(document)) == document
    assert 0 < refused < 1500
