"""Saying a thing in English or in Brazilian Portuguese, without Django's translation machinery."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Voice:
    """Picks one of two wordings. `language` is a tag such as "pt-BR"; all but Portuguese get English."""

    language: str

    def __call__(self, english: str, portuguese: str) -> str:
        return portuguese if self.language.strip().lower().startswith("pt") else english

    def join(self, items: Iterable[object]) -> str:
        *others, last = map(str, items)
        return f"{', '.join(others)} {self('and', 'e')} {last}" if others else last

    def ordinal(self, number: int) -> str:
        suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return self(f"{number}{suffix}", f"{number}º")
