"""One company's entry and its templates, put together as the keys of a one-company file.

A job, calendar, semaphore or tag of the company's own replaces a template's of the same name.
Alert rules add up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from executors.errors import phrase, suggestion
from triggers.jobfile.templates import KEYS, Template, is_in_alerts, size_of, takes_a_prefix
from triggers.jobfile.tree import Map, key_in
from triggers.specs import Fault, Invalid, KeyPath, folded
from triggers.specs.alert import is_url
from triggers.specs.companies import CompanySpec
from triggers.specs.document import name_of
from triggers.specs.text import meant, normalised
from triggers.specs.values import keyword

BY_NAME = ("tags", "semaphores", "calendars")
_CHOICES = ("use", "vars", "without")


class Expansion:
    """The paths of the faults that it raises start at the file's top."""

    def __init__(self, slug: str, entry: Map, templates: Mapping[str, Template]) -> None:
        """`templates` is by folded name. Raises Invalid."""
        self.slug, self._entry, self._path = slug, entry, ("companies", slug)
        # For each member of a key, as ("jobs", 3): its template, if any, and its path there.
        self._origins: dict[KeyPath, tuple[Template | None, KeyPath]] = {}
        self._faults: list[Fault] = []
        try:
            choices = CompanySpec.parse({key: entry[key] for key in entry if keyword(key) in _CHOICES})
        except Invalid as invalid:
            raise Invalid(replace(one, path=(*self._path, *one.path)) for one in invalid.faults) from None
        self._without = choices.without
        self.templates = self._chosen(choices.use or (), templates)
        self._refuse()
        self._spellings = {folded(name): name for name in choices.vars}
        self.values = {folded(key): value for key, value in choices.vars.items() if meant(value) is not None}
        if len(self._spellings) < len(choices.vars):
            self._fault(("vars",), phrase("Two variables differ only in letter case. Keep one."))
        self._check_variables()
        self._refuse()

    def size_of_values(self) -> int:
        """What the variables add to the size of its templates."""
        sizes = {key: size_of(value) for key, value in self.values.items()}
        return sum(
            sizes.get(name := folded(variable.name)) or size_of(template.defaults.get(name))
            for template in self.templates
            for _, variable in template.uses
        )

    def data(self) -> dict[str, Any]:
        """What `CompanySpec` reads. Raises Invalid."""
        data = {key: value for key, value in self._entry.items() if keyword(key) not in KEYS}
        own = {key: self._entry[typed] for key in KEYS if (typed := key_in(self._entry, key))}
        layers = [*((one, one.filled(self.values)) for one in self.templates), (None, own)]
        for key in KEYS:
            given = [(one, keys[key]) for one, keys in layers if meant(keys.get(key)) is not None]
            if given:
                data[key] = self._joined(key, given)
        if "jobs" not in data:
            self._check_without({})
        self._refuse()
        return data

    def template_of(self, key: str, step: str | int) -> str:
        """The name of the template that gave this member of `data`, or else ""."""
        template, _ = self._origins.get((key, step), (None, ()))
        return template.name if template else ""

    def origin(self, path: KeyPath) -> KeyPath:
        """From a path in `data` to where that was written."""
        head = next((path[:size] for size in (2, 1) if path[:size] in self._origins), ())
        template, start = self._origins.get(head, (None, ()))
        path = (*start, *path[len(head) :])
        if template is None:
            return (*self._path, *path)
        if not (found := template.variable_at(path)):
            return ("templates", template.name, *path)
        variable, rest = found
        if variable in self.values:
            return (*self._path, "vars", self._spellings[variable], *rest)
        return ("templates", template.name, "vars", template.spellings[variable], *rest)

    def _chosen(self, use: tuple[str, ...], templates: Mapping[str, Template]) -> list[Template]:
        for index, name in enumerate(use):
            if folded(name) not in templates:
                advice = suggestion(name, (one.name for one in templates.values()))
                advice = advice or " " + phrase("Define it under `{key}`.", key="templates")
                message = phrase("There is no template named {name!r}.{advice}", name=name, advice=advice)
                self._fault(("use", index), message)
        return [templates[key] for key in dict.fromkeys(map(folded, use)) if key in templates]

    def _check_variables(self) -> None:
        known = {key: name for one in self.templates for key, name in one.spellings.items()}
        for key, name in self._spellings.items():
            if key not in known:
                message = phrase(
                    "No template that {company} uses has a variable {name!r}.{advice}",
                    company=self.slug,
                    name=name,
                    advice=suggestion(name, known.values()),
                )
                self._fault(("vars", name), message)
        for template in self.templates:
            self._faults += self._faults_of_values(template)

    def _faults_of_values(self, template: Template) -> Iterator[Fault]:
        values = {**template.defaults, **self.values}
        for key, name in template.spellings.items():
            if key not in values:
                message = phrase(
                    "The template {template!r} needs the variable {name!r}. "
                    "Add it to the `vars` of {company}.",
                    template=template.name,
                    name=name,
                    company=self.slug,
                )
                yield Fault((*self._path, "vars", name), message)
        for path, variable in template.uses:
            if not variable.prefix:
                continue
            value = values.get(folded(variable.name), "")
            if not takes_a_prefix(value):
                message = phrase("With a `prefix`, {name!r} must be text or a secret.", name=variable.name)
                yield Fault(("templates", template.name, *path), message)
            elif is_in_alerts(path) and is_url(f"{variable.prefix}{value}"):
                # The variable's part of it would be kept and exported as plain text.
                message = phrase(
                    "An alert's URL is kept as a secret, so it takes no `prefix`. Put all of it in {name!r}.",
                    name=variable.name,
                )
                yield Fault(("templates", template.name, *path), message)

    def _joined(self, key: str, given: list[tuple[Template | None, Any]]) -> object:
        kind = Mapping if key in BY_NAME else list if key == "jobs" else object
        for template, value in given:
            if not isinstance(value, kind) or (key == "alerts" and len(given) == 1):
                self._origins[key,] = template, (key,)  # The spec reads it as it is, or refuses it.
                return value
        if key == "jobs":
            return self._jobs(given)
        return self._by_name(key, given) if key in BY_NAME else self._rules(given)

    def _by_name(self, key: str, given: list[tuple[Template | None, Any]]) -> dict[str, object]:
        own = {folded(name) for template, members in given if template is None for name in members}
        joined: dict[str, object] = {}
        first: dict[str, tuple[Template | None, object]] = {}
        for template, members in given:
            for name, value in members.items():
                if template and folded(name) in own:
                    continue
                earlier, known = first.setdefault(folded(name), (template, value))
                if earlier is template:
                    joined[name] = value
                    for spelling in (name, normalised(name)):
                        self._origins[key, spelling] = template, (key, name)
                elif earlier and template and known != value:
                    self._clash(earlier, template, name, key)
        return joined

    def _rules(self, given: list[tuple[Template | None, Any]]) -> list[object]:
        rules: list[object] = []
        for template, value in given:
            for index, rule in enumerate(value if isinstance(value, list) else [value]):
                if rule not in rules:
                    self._origins["alerts", len(rules)] = template, ("alerts", index)
                    rules.append(rule)
        return rules

    def _jobs(self, given: list[tuple[Template | None, Any]]) -> list[object]:
        own = {name_of(job) for template, jobs in given if template is None for job in jobs} - {None}
        without = set(map(folded, self._without))
        jobs: list[object] = []
        offered: dict[str, str] = {}
        first: dict[str, Template] = {}
        for template, listed in given:
            for index, job in enumerate(listed):
                if template and (name := name_of(job)):
                    offered[folded(name)] = name
                    if name in own or folded(name) in without:
                        continue
                    if first.setdefault(name, template) is not template:
                        self._clash(first[name], template, name, "jobs")
                self._origins["jobs", len(jobs)] = template, ("jobs", index)
                jobs.append(job)
        self._check_without(offered)
        return jobs

    def _check_without(self, offered: Mapping[str, str]) -> None:
        for index, name in enumerate(self._without):
            if folded(name) not in offered:
                message = phrase(
                    "No template that {company} uses has a job {name!r}.{advice}",
                    company=self.slug,
                    name=name,
                    advice=suggestion(name, offered.values()),
                )
                self._fault(("without", index), message)

    def _clash(self, first: Template, second: Template, name: str, key: str) -> None:
        message = phrase(
            "The templates {first!r} and {second!r} both have {name!r} under `{key}`. "
            "Rename one, or give the company its own.",
            first=first.name,
            second=second.name,
            name=name,
            key=key,
        )
        self._fault(("use",), message)

    def _fault(self, path: KeyPath, message: str) -> None:
        self._faults.append(Fault((*self._path, *path), message))

    def _refuse(self) -> None:
        if self._faults:
            raise Invalid(self._faults)
