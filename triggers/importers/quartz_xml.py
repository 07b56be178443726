"""The elements of quartz_jobs.xml."""

from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, SubElement

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from executors.errors import Refused, phrase
from triggers.importers.decoding import decoded

DEFAULT_GROUP = "DEFAULT"

# What Quartz.NET, and Quartz before 1.8, call these elements.
_OTHER_NAMES = {"job-type": "job-class", "durable": "durability", "volatile": "volatility"}


class Key(NamedTuple):
    group: str
    name: str

    def __str__(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def short(self) -> str:
        return self.name if self.group == DEFAULT_GROUP else str(self)


class Node:
    """An element, whatever its namespace. As in Quartz, text is trimmed and an empty element is absent."""

    def __init__(self, element: Element) -> None:
        self._element = element
        tag = element.tag.rpartition("}")[2]
        self.tag = _OTHER_NAMES.get(tag, tag)

    @property
    def is_dotnet(self) -> bool:
        return "quartznet" in self._element.tag

    @property
    def text(self) -> str:
        return (self._element.text or "").strip()

    def children(self, *tags: str) -> list["Node"]:
        return [child for child in map(Node, self._element) if not tags or child.tag in tags]

    def get(self, tag: str) -> str | None:
        return next((child.text for child in self.children(tag) if child.text), None)

    def key(self, prefix: str = "") -> Key:
        return Key(self.get(f"{prefix}group") or DEFAULT_GROUP, self.get(f"{prefix}name") or "")

    def data_map(self) -> dict[str, str]:
        entries = (entry for found in self.children("job-data-map") for entry in found.children("entry"))
        return {entry.get("key") or "": entry.get("value") or "" for entry in entries}

    def left_out(self, known: tuple[str, ...]) -> list[str]:
        tags = dict.fromkeys(child.tag[:60] for child in self.children() if child.tag not in known)
        return [phrase("<{tag}> has no equivalent, and is left out.", tag=tag) for tag in tags]


def root_of(data: bytes, encoding: str | None) -> Node:
    document = decoded(data, encoding) if encoding else data
    # An editor that saves as UTF-8, or a paste, leaves the old encoding in the declaration.
    with suppress(UnicodeDecodeError):
        document = document if encoding else data.decode("utf-8-sig")
    try:
        element = fromstring(document.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise Refused(
            phrase("The file has a DOCTYPE. Entities are never read: write them out, and remove it.")
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        hint = (
            ""
            if isinstance(document, str)
            else phrase(" If its encoding is the cause, name it with --encoding.")
        )
        raise Refused(
            phrase("The file is not well-formed XML: {error}.{hint}", error=error, hint=hint)
        ) from None
    root = Node(element)
    if root.tag == "quartz":
        return Node(_in_todays_layout(element))
    if root.tag != "job-scheduling-data":
        raise Refused(
            phrase(
                "The file starts with <{tag}>. Agenda reads quartz_jobs.xml, which starts with "
                "<job-scheduling-data> or <quartz>.",
                tag=root.tag[:60],
            )
        )
    return root


def _in_todays_layout(old: Element) -> Element:
    """Before schema 1.8, each <job> held a <job-detail> and its triggers."""
    root = Element("job-scheduling-data")
    schedule = SubElement(root, "schedule")
    for part in old:
        details = part.findall("{*}job-detail") if Node(part).tag == "job" else []
        if not details:
            schedule.append(part)
            continue
        for kind in part.iterfind("{*}trigger/*"):
            if not Node(kind).get("job-name"):
                job = Node(details[0]).key()
                SubElement(kind, "job-name").text, SubElement(kind, "job-group").text = job.name, job.group
        for detail in details:
            detail.tag = detail.tag.removesuffix("-detail")
        schedule.extend(part)
    return root
