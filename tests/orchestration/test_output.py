import random

from django.conf import settings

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
