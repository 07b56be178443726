"""Reads a crontab: each entry becomes a command job, with the settings in force at its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from health.phrases import phrase
from health.redaction import MASK, redact
from triggers.importers import shell
from triggers.importers.crontab_lines import Line, entry_in, setting_in, starts_like_an_entry
from triggers.importers.entries import Candidate, Destination, Entry, Reading, check_count, first_fires
from triggers.importers.job_names import name_for
from triggers.importers.mailto import Recipients, recipients_in
from triggers.importers.passwords import Vault, line_without_passwords, warnings_about
from triggers.schedules.zones import is_offset, named_zone
from triggers.specs import JobSpec, TriggerSpec
from triggers.specs.surprises import command_surprises

# Cron reads these itself, and does not let a crontab set LOGNAME.
_NOT_FOR_THE_COMMAND = ("CRON_TZ", "MAILTO", "RANDOM_DELAY", "LOGNAME")
_LONGEST_SHOWN = 300
_NOTES = {
    "RANDOM_DELAY": phrase(
        "RANDOM_DELAY is not applied: jobs start on time. A trigger's `spread` does the same."
    ),
    "TZ": phrase(
        "TZ reaches the commands but does not move the schedule, as in cron. For that, use --timezone."
    ),
    "LOGNAME": phrase("LOGNAME is left out, since cron does not let a crontab change it."),
    "MAILFROM": phrase("MAILFROM reaches the commands, but the sender of alerts is the setting smtp_from."),
    "MLS_LEVEL": phrase("MLS_LEVEL is not applied: commands run in the worker's SELinux context."),
}
_MAILTO = phrase(
    "MAILTO becomes an alert, sent when a job fails, misses a run or recovers, not for every output."
)
_NO_MAIL_SERVER = phrase("No mail can be sent until smtp_url (AGENDA_SMTP_URL) is set.")
# The explanations that distributions and generators put in a crontab. Some look like entries.
_LEGEND = re.compile(
    r"m\s+h\s+dom\s+mon\s+dow\b.*|(?:\*\s+){4}\*(?:\s+(?:user-?name\s+)?<?(?:command|comando)(?: to .*|>)?)?"
    r"|0 5 \* \* 1 tar -zcf /var/backups/home\.tgz /home/",
    re.IGNORECASE,
)


def read_crontab(text: str, destination: Destination, *, system: bool = False) -> Reading:
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text)]
    check_count(
        sum(starts_like_an_entry(line.lstrip("#")) if line[:1] == "#" else bool(line) for line in lines)
    )
    reader = _Reader(destination, system)
    entries = [entry for number, line in enumerate(lines, 1) if (entry := reader.take(number, line))]
    return Reading.of(entries, reader.notes)


def _shown(line: str) -> str:
    """Neither a setting's value nor a command's standard input, since they may be passwords."""
    if setting := setting_in(line.removeprefix("export ")):
        return f"{'export ' if line.startswith('export ') else ''}{setting[0][:_LONGEST_SHOWN]}={MASK}"
    shown, *stdin = re.split(r"(?<!\\)%", line_without_passwords(line), maxsplit=1)
    return shown[:_LONGEST_SHOWN] + ("…" if stdin or shown[_LONGEST_SHOWN:] else "")


class _Reader:
    def __init__(self, destination: Destination, system: bool) -> None:
        self.notes: list[str] = []
        self._destination, self._system = destination, system
        self._settings: dict[str, str] = {}
        self._recipients = Recipients()
        self._comments: list[str] = []

    def take(self, number: int, text: str) -> Entry | None:
        comments, self._comments = self._comments, []
        commented = text.startswith("#")
        text = text.lstrip("#").strip()
        if commented and _LEGEND.fullmatch(text):
            return None
        if commented and not starts_like_an_entry(text):
            # A setting that was commented out describes nothing, and may hold an old password.
            if not setting_in(text.removeprefix("export ")) and (words := text.strip("#*=-_| \t")):
                comments.append(redact(words))
            self._comments = comments
            return None
        try:
            if setting := setting_in(text):
                self._set(number, *setting)
            elif text:
                return self._entry(number, entry_in(text, system=self._system), comments, commented)
        except ValueError as error:
            return Entry.refused(number, error, _shown(text))
        return None

    def _set(self, number: int, name: str, value: str | None) -> None:
        if value is None:
            raise ValueError(
                phrase(
                    "The value of {name} does not end at its closing quote, so it is not set.", name=name[:60]
                )
            )
        self._settings[name] = value
        if name == "MAILTO":
            self._recipients = recipients_in(value)
            if self._recipients.addresses:
                advice = "" if self._destination.can_mail else " " + _NO_MAIL_SERVER
                self._note(number, _MAILTO + advice)
        elif name in _NOTES:
            self._note(number, _NOTES[name])
        elif name == "PATH" and re.search(r"[$~]", value):
            self._note(number, phrase("PATH is taken as written. Neither cron nor Agenda expands it."))

    def _note(self, number: int, note: str) -> None:
        self.notes.append(phrase("Line {number}: {note}", number=number, note=note))

    def _entry(self, number: int, line: Line, comments: list[str], commented: bool) -> Entry:
        trigger = TriggerSpec.parse({"cron": line.cron, "timezone": self._zone()})
        upcoming = first_fires(trigger, self._destination.now)
        vault = Vault()
        env = vault.hide({k: v for k, v in self._settings.items() if k not in _NOT_FOR_THE_COMMAND})
        command, inline = vault.hide_leading(line.command)
        broken = line.stdin is not None and shell.is_cut_short(command)
        job: dict[str, Any] = {
            "name": name_for(command, env),
            "description": "\n".join(comments),
            "command": command,
            "env": env | inline,
            "stdin": line.stdin,
            "cwd": "~",
            "user": line.user,
            "overlap": "allow",
            "alerts": self._recipients.alerts,
            "paused": commented or broken or bool(line.likely_user) or None,
            "triggers": [trigger],
        }
        candidate = Candidate(JobSpec.parse(job), json.dumps([line.user, command, line.stdin]), vault.secrets)
        remarks = (
            *self._remarks(line, commented, broken),
            *warnings_about(command),
            *command_surprises(command),
        )
        return Entry(number, remarks, candidate, trigger, upcoming)

    def _zone(self) -> str:
        typed = self._settings.get("CRON_TZ") or self._destination.timezone
        if is_offset(typed):
            raise ValueError(
                phrase(
                    "CRON_TZ: cron does not read {typed!r} as people do: to it, GMT-3 is 3 hours ahead of "
                    "UTC. Write the name of the zone, such as America/Sao_Paulo.",
                    typed=typed,
                )
            )
        try:
            return named_zone(typed).key
        except ValueError as error:
            raise ValueError("CRON_TZ: " + str(error)) from None

    def _remarks(self, line: Line, commented: bool, broken: bool) -> Iterator[str]:
        if commented:
            yield phrase("It is commented out.")
        if line.likely_user:
            yield (
                phrase(
                    "{user} looks like a user, not a program. If the crontab has a user column, import it "
                    "with --system. If not, resume the job.",
                    user=line.likely_user[:60],
                )
            )
        if broken:
            yield phrase(
                "Cron ends the command at its first bare %, so this one never worked. Write each % as \\%."
            )
        elif line.stdin:
            # xgettext:no-python-format
            yield phrase("What follows the first bare % is the command's standard input, as in cron.")
        if left_out := redact(", ".join(self._recipients.left_out))[:200]:
            yield phrase(
                "MAILTO has {left_out}, which gets no alert: write a full e-mail address.", left_out=left_out
            )
        if self._settings.get("RANDOM_DELAY", "").strip("0"):
            yield phrase("It starts on time, without RANDOM_DELAY.")
