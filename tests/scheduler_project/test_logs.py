import json
import logging
import re

import pytest

from health.redaction import keep_secret
from scheduler_project.logs import (
    JsonFormatter,
    StderrHandler,
    TextFormatter,
    logging_settings,
    put_fields_in_messages,
)

INSTANT = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
either_format = pytest.mark.parametrize("formatter", [TextFormatter, JsonFormatter])


def logger(formatter):
    log, handler = logging.Logger("agenda.test"), StderrHandler()
    handler.setFormatter(formatter())
    log.addHandler(handler)
    return log


def test_a_text_line_is_the_event_and_its_fields(capfd):
    fields = {"job": "relatório", "why": "two words", "attempt": 2, "tag": None}

    logger(TextFormatter).info("execution.finished", extra=fields)

    line = ' INFO    execution.finished job=relatório why="two words" attempt=2 tag=null\n'
    assert re.fullmatch(INSTANT + re.escape(line), capfd.readouterr().err)


def test_a_json_line_keeps_types_and_no_field_hides_its_own_keys(capfd):
    fields = {"tags": ("a", "b"), "seconds": 1.5, "level": "mine"}

    logger(JsonFormatter).error("role.died", extra=fields, exc_info=ValueError("first\nsecond"))

    (line,) = map(json.loads, capfd.readouterr().err.splitlines())
    assert re.fullmatch(INSTANT, line["time"])
    assert (line["event"], line["level"], line["level_"]) == ("role.died", "ERROR", "mine")
    assert (line["tags"], line["seconds"]) == (["a", "b"], 1.5)
    assert line["exception"] == "ValueError: first\nsecond"


@either_format
def test_no_part_of_a_record_shows_a_secret(capfd, formatter):
    keep_secret(kept := 'kept-"s3cr3t"')
    fields = {"url": "redis://:s3cr3t@broker", "params": {"db_password": "s3cr3t", "notes": [kept]}}

    logger(formatter).error("failed with %s", kept, extra=fields, exc_info=OSError("password=s3cr3t"))

    written = capfd.readouterr().err
    assert "s3cr3t" not in written
    assert written.count("***") == 5


@either_format
def test_a_users_text_neither_passes_for_a_line_nor_steers_the_terminal(capfd, formatter):
    text = "x\n2027-01-01T00:00:00.000Z INFO    forged\r\x1b[2J\udcff"

    logger(formatter).info(text, extra={"job": text})

    written = capfd.readouterr().err
    assert len(re.findall(r"^\S", written, re.MULTILINE)) == 1
    assert not {"\r", "\x1b"} & set(written)


@either_format
def test_a_record_that_cannot_be_formatted_names_its_source_and_not_its_arguments(capfd, formatter):
    logger(formatter).info("%d", "s3cr3t")

    written = capfd.readouterr().err
    assert "log.unformattable" in written
    assert "test_logs.py" in written
    assert "s3cr3t" not in written


@pytest.mark.parametrize(("ours", "theirs"), [("DEBUG", "DEBUG"), ("INFO", "WARNING"), ("ERROR", "ERROR")])
def test_libraries_narrate_only_when_debugging(ours, theirs):
    assert logging_settings(ours, "text")["loggers"]["celery"]["level"] == theirs


def test_a_projects_formatter_shows_the_fields_of_agendas_lines_only(monkeypatch):
    monkeypatch.setattr(logging, "_logRecordFactory", logging.LogRecord)
    put_fields_in_messages()
    fields = {"job": "two\nlines", "token": "t0ken"}
    ours, theirs = (
        logging.getLogger(name).makeRecord(name, logging.INFO, "", 0, "it.happened", (), None, extra=fields)
        for name in ("orchestration.worker", "shop.orders")
    )
    assert logging.Formatter().format(ours) == 'it.happened job="two\\nlines" token=***'
    assert logging.Formatter().format(theirs) == "it.happened"
    assert json.loads(JsonFormatter().format(ours))["event"] == "it.happened"
