import json
import random
import shlex
from urllib.parse import quote_plus

import pytest
from django.conf import settings

from health import redaction
from orchestration.completion import output as storing
from orchestration.running.output import Output
from tests.support.engine import job


def chunks_of(report):
    return report.chunks if report else []


def test_a_secret_is_masked_however_the_writes_and_stores_cut_it():
    chance = random.Random(7)
    for _ in range(200):
        text = "".join(chance.choices(["s3cr3t-s3", "s3", "s3cr", " ", "line\n"], k=12))
        output, at, stored = Output(10_000, ["s3cr3t-s3"]), 0, {}
        while at < len(text):
            output.write(text[at : (at := at + chance.randint(1, 7))])
            stored.update(chunks_of(output.take()))
        stored.update(chunks_of(output.take(last=True)))
        assert "".join(stored.values()) == text.replace("s3cr3t-s3", "***")


def test_a_secrets_short_line_is_masked_when_it_comes_after_the_long_one():
    output, stored = Output(1000, ["a long first line\npin"]), []
    for piece in ("key: a long first line\n", "pin\n"):
        output.write(piece)
        stored += chunks_of(output.take())
    assert "".join(chunk.text for chunk in stored) == "key: ***\n"


SPELLINGS = {
    "repr": lambda secret: repr([secret]),
    "repr in double quotes": lambda secret: repr(f'erp --password "{secret}"'),
    "bytes": lambda secret: repr(secret.encode() + b"\n"),
    "bytes in double quotes": lambda secret: repr(f'"{secret}"'.encode()),
    "shell": shlex.quote,
    "repr of shell": lambda secret: repr(f"erp {shlex.quote(secret)}"),
    "json": json.dumps,
    "json with accents": lambda secret: json.dumps(secret, ensure_ascii=False),
    "url": quote_plus,
    "lines": lambda secret: "".join(f"erp: {line}\r\n" for line in secret.splitlines()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "secret", ["o'Brien77pw", "it's\"Brien\\77", "ação € Brien", "-----KEY-----\nBrien/one+1\n  Brien/two\n"]
)
def test_a_secret_is_masked_as_everyday_code_spells_it_in_output_and_in_the_log(
    secret, spelling, monkeypatch
):
    monkeypatch.setattr(redaction, "_secrets", set())
    redaction.keep_secret(secret)
    text = SPELLINGS[spelling](secret)
    assert "Brien" in text
    assert "Brien" not in Output(1000, [secret]).cleaned(text) + redaction.redact(text)


def test_memory_stays_bounded_when_nothing_can_be_stored():
    output = Output(1000)
    for _ in range(200):
        output.write("x" * 50_000)
    assert sum(len(chunk.text) for chunk in output.take().chunks) <= 1000


def test_long_output_keeps_its_head_and_tail_and_says_what_is_left_out(engine, configure):
    configure(output_limit=1000)
    engine.apply(job("a"))
    key, run, output = engine.run("a"), engine.claim(), Output(settings.AGENDA.output_limit)
    text = "".join(f"line {n}\n" for n in range(3000))
    for at in range(0, len(text), 777):
        output.write(text[at : at + 777])
        storing.store([(run, output.take())])
    head, notice, tail = engine.scheduler.logs(key).partition("\n[… ")
    count, _, tail = tail.partition(" characters left out …]\n")
    assert notice
    assert head == text[:500]
    assert text.endswith(tail)
    assert 450 <= len(tail) <= 500
    assert len(head) + int(count) + len(tail) == len(text)


def test_text_that_a_database_would_refuse_is_stored_with_a_mark(engine):
    engine.apply(job("a"))
    key, run, output = engine.run("a"), engine.claim(), Output(settings.AGENDA.output_limit)
    output.write("ação \0 \udcff")
    output.progress(0.5, "half\0")
    storing.store([(run, output.take(last=True))])
    assert engine.scheduler.logs(key) == "ação \ufffd \ufffd"
    assert engine.scheduler.execution(key).progress_message == "half\ufffd"
