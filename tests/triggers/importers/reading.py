"""The samples, and short ways to read a source."""

import json
from datetime import UTC, datetime
from pathlib import Path

from triggers.importers.crontab import read_crontab
from triggers.importers.entries import Destination

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))["files"]
NOW = datetime(2027, 1, 1, 3, tzinfo=UTC)
HERE = Destination(NOW, "America/Recife")


def crontab(*lines, system=False):
    return read_crontab("\n".join(lines), HERE, system=system)


def only(reading):
    (entry,) = reading.entries
    return entry


def job_of(entry):
    return entry.candidate.spec.as_data()


def revealed(entry, key):
    """The job's `env` or `params`, with the secrets put back."""
    secrets = entry.candidate.secrets
    values = job_of(entry).get(key, {})
    return {name: secrets[v["secret"]] if isinstance(v, dict) else v for name, v in values.items()}


def summary(reading):
    return [(e.source, e.verdict, e.reason, e.candidate and job_of(e), e.upcoming) for e in reading.entries]


def elements(**children):
    return "".join(
        f"<{tag.replace('_', '-')}>{text}</{tag.replace('_', '-')}>" for tag, text in children.items()
    )


def data_map(**values):
    return "".join(elements(entry=elements(key=key, value=value)) for key, value in values.items())


def quartz_job(name="report", job_class="example.Report", **children):
    return elements(job=elements(name=name, job_class=job_class, **children))


def quartz_trigger(kind="cron", name="t", job_name="report", **children):
    if kind == "cron":
        children.setdefault("cron_expression", "0 0 6 * * ?")
    return elements(trigger=elements(**{kind: elements(name=name, job_name=job_name, **children)}))


def quartz_file(*parts, before=""):
    namespace = "http://www.quartz-scheduler.org/xml/JobSchedulingData"
    content = before + elements(schedule="".join(parts))
    return f'<job-scheduling-data xmlns="{namespace}" version="2.0">{content}</job-scheduling-data>'.encode()
