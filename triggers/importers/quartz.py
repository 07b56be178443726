"""Reads quartz_jobs.xml: each trigger is an entry, and the triggers of one job stay together."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from health.phrases import phrase
from triggers.importers.entries import Candidate, Destination, Entry, Reading, check_count
from triggers.importers.passwords import Vault, warnings_about
from triggers.importers.quartz_triggers import Translation, translated
from triggers.importers.quartz_xml import Key, Node, root_of
from triggers.specs import JobSpec

NATIVE_JOB = "org.quartz.jobs.NativeJob"
_DOTNET_NATIVE_JOBS = ("Quartz.Job.NativeJob", "Quartz.Jobs.NativeJob")

_KNOWN = ("name", "group", "description", "job-class", "volatility", "durability", "recover", "job-data-map")


def read_quartz(data: bytes, destination: Destination, *, encoding: str | None = None) -> Reading:
    root = root_of(data, encoding)
    schedules = root.children("schedule")
    job_nodes = [job for schedule in schedules for job in schedule.children("job")]
    triggers = [kind for each in schedules for node in each.children("trigger") for kind in _kinds(node)]
    check_count(max(len(job_nodes), len(triggers)))
    jobs = {job.key(): job for job in job_nodes}
    latest = {trigger.key(): trigger for trigger in triggers}

    entries: dict[Node, Entry] = {}
    # By job, and by the trigger that needs a job to itself because it runs another command.
    usable: dict[tuple[Key, Node | None], dict[Node, Translation]] = defaultdict(dict)
    for node in triggers:
        try:
            if latest[node.key()] is not node:
                raise ValueError(
                    phrase("A later trigger has the same name and group, and replaces this one.")
                )
            if not (job := jobs.get(node.key("job-"))):
                raise ValueError(phrase("Its job {job} is not defined in this file.", job=node.key("job-")))
            translation = translated(node, destination)
            apart = _is_native(job) and _command(job, node) != _command(job)
            usable[job.key(), node if apart else None][node] = translation
        except ValueError as error:
            entries[node] = Entry.refused(str(node.key()), error)
    scheduled = {key for key, _ in usable}
    usable |= {(key, None): {} for key in jobs if key not in scheduled}
    for (key, own), translations in usable.items():
        entries |= _entries(jobs[key], own, translations, destination)
    in_order = [entries[node] for node in (*triggers, *jobs.values()) if node in entries]
    return Reading.of(in_order, _notes(root, job_nodes, triggers, jobs))


def _kinds(trigger: Node) -> list[Node]:
    return trigger.children() or [trigger]


def _entries(
    job: Node, own: Node | None, translations: dict[Node, Translation], destination: Destination
) -> dict[Node, Entry]:
    try:
        candidate, remarks = _candidate(job, own, translations, destination)
    except ValueError as error:
        return {node: Entry.refused(str(node.key()), error) for node in translations or [job]}
    if not translations:
        remarks.append(phrase("This job has no trigger to import, so it runs only when asked."))
        return {job: Entry(str(job.key()), tuple(remarks), candidate)}
    return {
        node: Entry(str(node.key()), (*remarks, *found.remarks), candidate, trigger, found.upcoming)
        for (node, found), trigger in zip(translations.items(), candidate.spec.triggers, strict=True)
    }


def _candidate(
    job: Node, own: Node | None, translations: dict[Node, Translation], destination: Destination
) -> tuple[Candidate, list[str]]:
    if not (job_class := _class_of(job)):
        raise ValueError(phrase("The job {job} has no <job-class> or <job-type>.", job=job.key()))
    vault, remarks = Vault(), job.left_out(_KNOWN)
    described = [f"{n.key().short}: {words}" for n in translations if (words := n.get("description"))]
    triggers = [found.trigger.as_data() for found in translations.values()]
    keys: dict[str, Any] = {
        "name": f"{job.key().short}.{own.key().name}" if own else job.key().short,
        "description": "\n".join(filter(None, [job.get("description"), *described])),
        "overlap": "allow",
        "rerun_if_lost": (job.get("recover") or "").lower() in ("true", "1"),
        "triggers": triggers,
    }
    if _is_native(job):
        if not (command := _command(job, own)):
            raise ValueError(phrase("The NativeJob {job} has no `command` in its data map.", job=job.key()))
        keys["command"], keys["env"] = vault.hide_leading(command)
        remarks += warnings_about(keys["command"]) + _unused_data(job, *translations)
        if job_class in _DOTNET_NATIVE_JOBS:
            keys["paused"] = True
            remarks.insert(
                0, phrase("It may be written for Windows. Check that /bin/sh can run it, and resume it.")
            )
        if own:
            remarks.append(phrase("Its data map changes the command, so it has a job of its own."))
    else:
        keys |= {"python": job_class, "params": vault.hide(job.data_map())}
        for trigger, node in zip(triggers, translations, strict=True):
            trigger["params"] = vault.hide(node.data_map())
        if not destination.knows("python", job_class):
            keys["paused"] = True
            remarks.insert(
                0,
                phrase(
                    'It needs a handler: write @job("{job_class}"), and import again.', job_class=job_class
                ),
            )
    identity = json.dumps([job.key(), own.key() if own else None])
    return Candidate(JobSpec.parse(keys), identity, vault.secrets), remarks


def _class_of(job: Node) -> str:
    """Without the assembly that Quartz.NET names after a comma."""
    return re.sub(r",[^\]]*$", "", job.get("job-class") or "").strip()


def _is_native(job: Node) -> bool:
    return _class_of(job) in (NATIVE_JOB, *_DOTNET_NATIVE_JOBS)


def _command(job: Node, trigger: Node | None = None) -> str:
    data = job.data_map() | (trigger.data_map() if trigger else {})
    return f"{data['command']} {data.get('parameters', '')}".strip() if data.get("command") else ""


def _unused_data(*nodes: Node) -> list[str]:
    unused = sorted({key for node in nodes for key in node.data_map()} - {"command", "parameters"})
    return (
        [phrase("The command does not get {unused} from the data map.", unused=", ".join(unused))]
        if unused
        else []
    )


def _notes(root: Node, job_nodes: list[Node], triggers: list[Node], jobs: dict[Key, Node]) -> Iterator[str]:
    for commands in root.children("pre-processing-commands"):
        for command in commands.children():
            what = command.text or command.key()
            yield phrase(
                "<{tag}> {what} is not carried out: an import deletes nothing.", tag=command.tag, what=what
            )
    if root.children("processing-directives"):
        yield phrase("<processing-directives> is left out: an import updates only the jobs that it made.")
    yield from root.left_out(("pre-processing-commands", "processing-directives", "schedule"))
    for schedule in root.children("schedule"):
        yield from schedule.left_out(("job", "trigger"))
    if any(node.children("volatility") for node in (*job_nodes, *triggers)):
        yield phrase("<volatility> is left out: every job and trigger is kept in the database.")
    for job in job_nodes:
        if jobs[job.key()] is not job:
            yield phrase(
                "The job {job} is defined more than once. The last definition counts.", job=job.key()
            )
