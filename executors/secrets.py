"""A company's secrets, encrypted with a key derived from `secret_key`.

Where the company is None, the secrets are the shared ones, which hold the URLs of shared alert rules.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

from executors import features, key_rings
from executors.errors import NotFound, Refused, phrase
from executors.models import Company, Secret
from health.dependencies import check_url, dependency_name

LONGEST_VALUE = 65_536
_NAME = re.compile(r"\w[\w.-]{0,199}")
# A connection is probed from the server, where these would name its own files.
_LOCAL_SCHEMES = ("sqlite:", "filesystem:")
# A server of version 0.1.0 would show a connection of any other kind as down.
_KINDS_OF_LEVEL_0 = ("postgres", "redis", "rabbitmq", "http")


def store(company: Company | None, name: str, value: str, *, is_connection: bool = False) -> Secret:
    name = name.strip()
    if not _NAME.fullmatch(name):
        raise Refused(
            phrase(
                "{name!r} cannot name a secret. Use up to 200 letters, digits, _, . and -.", name=name[:80]
            )
        )
    if not value or len(value) > LONGEST_VALUE or re.search("[\0\ud800-\udfff]", value):
        raise Refused(
            phrase(
                "The secret {name} must be text of 1 to {most:,} characters, with no NUL.",
                name=name,
                most=LONGEST_VALUE,
            )
        )
    if is_connection:
        value = _checked_url(name, value.strip())
        if (kind := dependency_name(value)) not in _KINDS_OF_LEVEL_0:
            features.require(1, phrase("A connection to {kind}", kind=kind))
    if company is None:
        features.require(1, phrase("A shared secret"))
    known = _find(company, name)
    fields = {"ciphertext": encrypt(value, key_rings.key_to_encrypt_with()), "is_connection": is_connection}
    return Secret.objects.update_or_create(
        company=company, name=known.name if known else name, defaults=fields
    )[0]


def find(company: Company | None, name: str) -> Secret:
    if secret := _find(company, name.strip()):
        return secret
    if company is None:
        raise NotFound(
            phrase(
                "There is no shared secret {name!r}. Add it: agenda secrets set NAME --shared", name=name[:80]
            )
        )
    raise NotFound(
        phrase(
            "The company {company} has no secret {name!r}. Add it: agenda secrets set NAME",
            company=company.slug,
            name=name[:80],
        )
    )


def reveal(secret: Secret) -> str:
    return decrypt(secret.ciphertext, secret.name)


def reveal_all(company: Company, names: Iterable[str]) -> dict[str, str]:
    return {name: reveal(find(company, name)) for name in names}


def encrypt(value: str, key: str | None = None) -> str:
    """With `secret_key` by default. What is stored for all servers needs `key_rings.key_to_encrypt_with`."""
    return _key(key or settings.AGENDA.secret_key).encrypt(value.encode()).decode()


def reencrypt(ciphertext: str) -> str:
    """The same value under `secret_key`."""
    return _keys().rotate(ciphertext).decode()


def for_all_servers(ciphertext: str) -> str:
    """The same value, under a key that every server has. One that cannot be converted stays as it is."""
    if settings.AGENDA.old_secret_keys:
        with suppress(Refused):
            return encrypt(decrypt(ciphertext, ""), key_rings.key_to_encrypt_with())
    return ciphertext


def is_readable(ciphertext: str) -> bool:
    return _opens(_keys(), ciphertext)


def is_under_current_key(ciphertext: str) -> bool:
    return _opens(_key(settings.AGENDA.secret_key), ciphertext)


def decrypt(ciphertext: str, name: str) -> str:
    try:
        return _keys().decrypt(ciphertext).decode()
    except InvalidToken:
        raise Refused(
            phrase(
                "The secret {name} was stored under another secret_key. Add that key to old_secret_keys, or "
                "set the secret again.",
                name=name,
            )
        ) from None


def _find(company: Company | None, name: str) -> Secret | None:
    return (
        Secret.objects.filter(company=company, name__iexact=name).first() if _NAME.fullmatch(name) else None
    )


def _checked_url(name: str, url: str) -> str:
    try:
        if url.lower().startswith(_LOCAL_SCHEMES):
            raise ValueError(phrase("it must be the URL of a server, not of a file or a folder"))
        check_url(url)
    except ValueError as error:
        raise Refused(phrase("The connection {name} is wrong: {error}.", name=name, error=error)) from None
    return url


def _opens(keys: Fernet | MultiFernet, ciphertext: str) -> bool:
    try:
        keys.decrypt(ciphertext.encode())
    except InvalidToken:
        return False
    return True


def _keys() -> MultiFernet:
    return MultiFernet([_key(text) for text in key_rings.own_keys().values()])


@cache
def _key(secret_key: str) -> Fernet:
    derived = HKDF(SHA256(), length=32, salt=None, info=b"agenda secrets").derive(secret_key.encode())
    return Fernet(urlsafe_b64encode(derived))
