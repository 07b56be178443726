"""A template and a company's variables as they are kept: as YAML, and with no alert's URL.

Such a URL holds credentials. It gives way to the name of the secret that the apply moved it into.
"""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from triggers.jobfile.templates import Template, is_in_alerts
from triggers.jobfile.writing import as_yaml
from triggers.specs import Bare, KeyPath, Spec, folded
from triggers.specs.alert import is_url


class Sealer:
    def __init__(self, template: Template, secret_for: Callable[[str], str]) -> None:
        self._template, self._secret_for = template, secret_for

    def source(self) -> str:
        template = self._template
        declared = {name: template.defaults.get(key) for key, name in template.spellings.items()}
        tree = {"vars": self._values(declared)} if declared else {}
        return as_yaml(tree | self._sealed(template.body, ()))

    def variables(self, values: Mapping[str, object]) -> str:
        """Those of a company's `values` that the template declares."""
        spellings = self._template.spellings
        return as_yaml(self._values({spellings[key]: values[key] for key in spellings if key in values}))

    def _values(self, values: Mapping[str, object]) -> dict[str, object]:
        sealed = {name: self._sealed(value, ()) for name, value in values.items()}
        names = {folded(name): name for name in values}
        for path, variable in self._template.uses:
            if name := names.get(folded(variable.name)):
                sealed[name] = self._sealed(sealed[name], path)
        return sealed

    def _sealed(self, node: object, path: KeyPath) -> Any:
        if isinstance(node, Spec):
            node = node.as_data()
        if isinstance(node, Mapping):
            return {key: self._sealed(member, (*path, key)) for key, member in node.items()}
        if isinstance(node, list):
            return [self._sealed(item, path) for item in node]
        if isinstance(node, str):
            return {"secret": self._secret_for(node.strip())} if is_url(node) and is_in_alerts(path) else node
        if isinstance(node, timedelta):
            return f"{node.total_seconds():f}s"
        return node if isinstance(node, Bare) else to_jsonable_python(node, serialize_unknown=True)


def alert_urls_in(template: Template) -> list[str]:
    """Those of its rules, and of its variables' defaults."""
    urls: list[str] = []

    def note(url: str) -> str:
        urls.append(url)
        return ""

    Sealer(template, note).source()
    return urls
