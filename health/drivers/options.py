"""Reads the query of a URL. Errors name only options that we know, since any other text may be a password."""

import re
from collections.abc import Collection, Sequence
from urllib.parse import SplitResult, parse_qsl

from health.drivers.address import MALFORMED, refuse_split_password
from health.phrases import phrase

_ABOUT_TLS = re.compile("ssl|tls|cert|encrypt|secure|wallet")


class Options:
    """Names match in any case, with - or _ or neither.

    A job may read the same URL with a client of its own, so an unknown option is passed over. One about
    TLS is refused instead, or the probe would send the password less safely than the URL asks.
    """

    def __init__(self, parts: SplitResult, known: Collection[str]) -> None:
        refuse_split_password(parts)
        self._given = {_plain(name): value for name, value in parse_qsl(parts.query, keep_blank_values=True)}
        unknown = self._given.keys() - map(_plain, known)
        if any("@" in name for name in unknown):  # A bare ? in the password.
            raise ValueError(MALFORMED)
        if any(map(_ABOUT_TLS.search, unknown)):
            raise ValueError(
                phrase(
                    "the URL has an unknown option about TLS; its options are {known}", known=", ".join(known)
                )
            )

    def text(self, name: str) -> str:
        return self._given.get(_plain(name), "")

    def choice(self, name: str, choices: Sequence[str], default: str) -> str:
        given = _plain(self.text(name) or default)
        for choice in choices:
            if _plain(choice) == given:
                return choice
        raise ValueError(
            phrase("the URL's {name} must be one of {choices}", name=name, choices=", ".join(choices))
        )

    def flag(self, name: str) -> bool:
        yes, no = ("true", "yes", "1"), ("false", "no", "0")
        return self.choice(name, yes + no, "false") in yes


def _plain(word: str) -> str:
    return word.lower().replace("-", "").replace("_", "")
