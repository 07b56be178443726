"""Log lines: the message is the event's name and `extra` holds its fields. No line shows a secret."""

import json
import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from health.redaction import redact

# What logging, Django and Celery put on a record for their own use.
_NOT_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime", "request", "data"}
_BARE_WORD = re.compile(r'[^\s"=\x00-\x1f\x7f-\x9f]+')
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECRET_NAME = re.compile(r"(password|secret|token|secret_key|api_key|authorization)$", re.IGNORECASE)
_OWN_LOGGERS = ("scheduler_project.", "orchestration.", "triggers.", "executors.", "health.")
_DEEPEST = 6
_POOL_EXIT = "Process %r pid:%r exited with %r"
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def logging_settings(level: str, log_format: str) -> dict[str, Any]:
    # At INFO these narrate every message, request or tick.
    talkative = (
        "axes",
        "celery",
        "kombu",
        "amqp",
        "django_celery_beat",
        "httpx",
        "httpcore",
        "filelock",
        "gunicorn",
    )
    libraries = "DEBUG" if level == "DEBUG" else max(level, "WARNING", key=logging.getLevelName)
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonFormatter if log_format == "json" else TextFormatter}},
        "handlers": {"stderr": {"()": StderrHandler, "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            **{name: {"handlers": [], "level": libraries} for name in ("django", *talkative)},
            # At DEBUG it prints the PKCE verifier of each sign-in.
            "authlib": {"level": max(level, "WARNING", key=logging.getLevelName)},
            # The pool's logger, which billiard cuts off from the root.
            "multiprocessing": {
                "handlers": ["stderr"],
                "filters": [_name_pool_exit],
                "level": max(level, "WARNING", key=logging.getLevelName),
                "propagate": False,
            },
        },
    }


def _name_pool_exit(record: logging.LogRecord) -> bool:
    """The pool starts another process by itself, so this is no error of the worker's."""
    if record.msg != _POOL_EXIT or not isinstance(record.args, tuple):
        return True
    _, pid, cause = record.args
    logging.getLogger(__name__).warning("worker.process_replaced", extra={"old_pid": pid, "cause": cause})
    return False


class StderrHandler(logging.Handler):
    """Writes to the descriptor itself: a fork could copy sys.stderr's buffer half full, or its lock held."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = (self.format(record) + "\n").encode(errors="backslashreplace")
        except Exception as error:
            # Not handleError(), which prints the record's arguments without redaction.
            fields = {"source": f"{record.pathname}:{record.lineno}", "error": type(error).__name__}
            stand_in = {"msg": "log.unformattable", "name": record.name, "levelname": "ERROR", **fields}
            line = (self.format(logging.makeLogRecord(stand_in)) + "\n").encode(errors="backslashreplace")
        # A closed terminal or a full disk must not fail the job that logged.
        with suppress(OSError):
            while line:
                line = line[os.write(2, line) :]


class TextFormatter(logging.Formatter):
    """`2027-03-01T12:00:00.013Z INFO    execution.finished job=backup status=SUCCESS`"""

    def format(self, record: logging.LogRecord) -> str:
        line = f"{_instant(record)} {record.levelname.ljust(7)} {_with_fields(record)}"
        if record.exc_info:
            line += "\n" + redact(self.formatException(record.exc_info))
        return _harmless(line)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _instant(record),
            "level": record.levelname,
            "event": _event(record),
            "logger": record.name,
            "pid": record.process,
        }
        for name, value in _fields(record).items():
            line[f"{name}_" if name in line else name] = value
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return _to_json(line)


def put_fields_in_messages() -> None:
    """For a project's own formatters, which know nothing of `extra`. Only Agenda's lines change."""
    theirs = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = theirs(*args, **kwargs)
        if type(record) is logging.LogRecord and str(record.name).startswith(_OWN_LOGGERS):
            record.__class__ = _RecordWithFields
        return record

    if getattr(theirs, "__module__", None) != __name__:
        logging.setLogRecordFactory(make_record)


class _RecordWithFields(logging.LogRecord):
    def getMessage(self) -> str:
        return _harmless(_with_fields(self))


def _event(record: logging.LogRecord) -> str:
    return redact(logging.LogRecord.getMessage(record))


def _with_fields(record: logging.LogRecord) -> str:
    words = [_event(record)]
    for name, value in _fields(record).items():
        bare = _BARE_WORD.fullmatch(value) if isinstance(value, str) else type(value) in (int, float)
        words.append(f"{name}={value if bare else _to_json(value)}")
    return " ".join(words)


def _harmless(line: str) -> str:
    """Indented and escaped, so that a job's text can neither pass for a line nor steer the terminal."""
    if line.isprintable():
        return line
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", line).replace("\n", "\n    ")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: _safe(name, value) for name, value in vars(record).items() if name not in _NOT_FIELDS}


def _safe(name: str, value: object, depth: int = 0) -> object:
    """Redacts before quoting: escaping could hide a secret, and redacting afterwards could break the JSON."""
    if _names_a_secret(name):
        return "***"
    if isinstance(value, str):
        return redact(value)
    if value is None or isinstance(value, int | float):
        return value
    if depth < _DEEPEST and isinstance(value, Mapping):
        return {redact(str(key)): _safe(str(key), item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple | set | frozenset):
        return [_safe(name, item, depth + 1) for item in value]
    return redact(str(value))


@lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _instant(record: logging.LogRecord) -> str:
    return f"{_second(int(record.created))}.{int(record.msecs):03d}Z"


@lru_cache(maxsize=2)
def _second(timestamp: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp))
