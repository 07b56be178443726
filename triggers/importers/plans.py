"""What to do with one candidate. An import changes only jobs that it made, and undoes nobody's edit."""

from dataclasses import dataclass

from health.phrases import phrase
from triggers.importers.entries import Candidate
from triggers.importers.matching import Match
from triggers.specs import JobSpec


@dataclass(frozen=True)
class Plan:
    """`spec` is None for a job that is left alone."""

    name: str
    spec: JobSpec | None
    match: Match | None = None
    remark: str = ""
    conflict: bool = False


def creation(spec: JobSpec, name: str, lookalike: str | None, filename: str, paused: bool) -> Plan:
    remark = ""
    if lookalike:
        remark = phrase(
            "An earlier import made {lookalike} from a similar entry: delete that job if this replaces it.",
            lookalike=lookalike,
        )
        # Without a file's name, an edited crontab cannot be told from another server's.
        if not filename:
            paused, remark = True, remark + " " + phrase("This one is paused until you resume it.")
    return Plan(name, spec.model_copy(update={"name": name, "paused": paused}), remark=remark)


def revision(candidate: Candidate, spec: JobSpec, match: Match, paused: bool) -> Plan:
    known, name = match.known, match.known.spec.name
    if known.origin is None or candidate.retired:
        return Plan(name, None, match, phrase("It is here already, as {name}.", name=name))
    # An operator's pause or resume stands until the source, or --paused, says something new.
    pause = {"paused": paused if paused != known.origin.paused else None}
    if known.edited:
        if match.source_changed:
            remark = phrase(
                "Both this entry and the job {name} have changed since the last import. Edit that job. "
                "Or delete it, and import again.",
                name=name,
            )
            return Plan(name, None, match, remark, conflict=True)
        remark = phrase("It is here already, as {name}, which keeps the changes made to it since.", name=name)
        return Plan(name, known.spec.model_copy(update=pause), match, remark)
    if not match.source_changed:
        same = known.spec.model_copy(update=pause | {"description": spec.description})
        return Plan(name, same, match, phrase("It is here already, as {name}.", name=name))
    triggers = tuple(trigger.model_copy(update={"paused": bool(trigger.paused)}) for trigger in spec.triggers)
    return Plan(name, spec.model_copy(update=pause | {"name": name, "triggers": triggers}), match)
