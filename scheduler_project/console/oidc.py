"""The OpenID Connect client. Only a sign-in imports it, since Authlib costs memory and time.

Each step reads the discovery document afresh. So a provider that is down is noticed before the browser is
sent there, and a change of its keys or addresses needs no restart.
"""

import logging
import re
import threading
import time
import unicodedata
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import quote

import requests
import urllib3
from authlib.integrations.base_client import OAuthError
from authlib.integrations.base_client.errors import (
    InvalidIDTokenError,
    MismatchingIssuerError,
    MismatchingStateError,
)
from authlib.integrations.django_client import DjangoIntegration, DjangoOAuth2App
from django.conf import settings
from django.http import HttpRequest
from django.utils.translation import gettext as _

from health.redaction import keep_secret, redact
from scheduler_project.config.values import DISCOVERY_PATH, is_protected
from scheduler_project.facade.sign_in import Person
from triggers.specs.text import is_storable

log = logging.getLogger(__name__)

# Seconds of silence after which the provider is given up. A step that has taken as long reads no further.
TIMEOUT = 10.0
LARGEST_ANSWER = 1_000_000
# Anyone can begin a sign-in, and those that wait for a slow provider must leave threads for everything else.
MOST_AT_ONCE = 50

_USUAL_SCOPES = ("profile", "email", "groups")
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_DETAILS = {"email": "email", "first_name": "given_name", "last_name": "family_name"}
_places = threading.BoundedSemaphore(MOST_AT_ONCE)


class SignInFailed(Exception):
    """`reason` is for whoever tried, and holds none of the provider's own text but an error's code."""

    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Answer(NamedTuple):
    person: Person
    # The page that was asked for before the sign-in.
    destination: str
    # Where the provider ends its own session, if it can.
    sign_out_url: str | None


def begin(request: HttpRequest, callback: str, destination: str) -> str:
    """The provider's page. The state, the nonce and the PKCE verifier wait in the session."""
    with _provider() as client:
        started = client.create_authorization_url(callback, scope=_scope(client.server_metadata))
    client.save_authorize_data(request, redirect_uri=callback, destination=destination, **started)
    return str(started["url"])


def finish(request: HttpRequest) -> Answer:
    """Trades the code that the browser has brought back for an ID token, which Authlib verifies."""
    started = DjangoIntegration("oidc").get_state_data(request.session, request.GET.get("state"))
    if not started:
        raise _failure(MismatchingStateError())
    with _provider() as client:
        token = client.authorize_access_token(request)
        if "id_token" not in token:
            raise ValueError("the token endpoint gave no id_token")
        claims, metadata = dict(token["userinfo"]), client.server_metadata
        # A provider may keep all but the subject out of the ID token.
        wanted = {settings.AGENDA.oidc_groups_claim, "preferred_username"}
        if metadata.get("userinfo_endpoint") and not wanted <= claims.keys():
            claims = dict(client.userinfo(token=token)) | claims
        sign_out_url = None
        if is_protected(str(metadata.get("end_session_endpoint"))):
            leaving = client.create_logout_url(id_token_hint=token["id_token"], client_id=client.client_id)
            sign_out_url = leaving["url"]
        return Answer(_person(claims), started["destination"], sign_out_url)


@contextmanager
def _provider() -> Iterator[DjangoOAuth2App]:
    """Raises SignInFailed for whatever goes wrong within: on nonsense, Authlib raises errors of any class."""
    if not _places.acquire(blocking=False):
        raise _failure(TimeoutError(f"{MOST_AT_ONCE} sign-ins already wait for the provider"))
    try:
        yield _discovered_client()
    except Exception as error:
        raise _failure(error) from None
    finally:
        _places.release()


def _discovered_client() -> DjangoOAuth2App:
    config = settings.AGENDA
    if config.oidc_client_secret:  # As the Authorization header has it, in case an error repeats that.
        pair = f"{quote(config.oidc_client_id, safe='')}:{quote(config.oidc_client_secret, safe='')}"
        keep_secret(b64encode(pair.encode()).decode())
    client = DjangoOAuth2App(
        DjangoIntegration("oidc"),
        "oidc",
        client_id=config.oidc_client_id,
        client_secret=config.oidc_client_secret or None,
        server_metadata_url=config.oidc_issuer + DISCOVERY_PATH,
        client_kwargs={
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT,
            "hooks": {"response": [partial(_read_within_limits, time.monotonic() + TIMEOUT)]},
        },
    )
    metadata = client.load_server_metadata()
    for key in (*_ENDPOINTS, *(["userinfo_endpoint"] if metadata.get("userinfo_endpoint") else [])):
        if not is_protected(str(metadata.get(key))):
            raise ValueError(f"the discovery document has no https:// address as {key}")
    methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if config.oidc_client_secret and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


def _read_within_limits(deadline: float, response: requests.Response, **options: Any) -> None:
    """The timeout of `requests` bounds only silence, and not an answer that trickles or never ends."""
    body = BytesIO()
    with response.raw as source:
        while chunk := source.read1(65536, decode_content=True):
            body.write(chunk)
            if body.tell() > LARGEST_ANSWER:
                raise ValueError(f"an answer is over {LARGEST_ANSWER:,} bytes")
            if time.monotonic() > deadline:
                raise TimeoutError(f"the answers took over {TIMEOUT:g} s")
    response.raw = BytesIO(body.getvalue())


def _scope(metadata: Mapping[str, Any]) -> str:
    """A provider may refuse a scope that it does not know, and `groups` is in no standard."""
    offered = metadata.get("scopes_supported") or ("profile", "email")
    wanted = settings.AGENDA.oidc_scopes or [scope for scope in _USUAL_SCOPES if scope in offered]
    return " ".join(dict.fromkeys(["openid", *wanted]))


def _person(claims: Mapping[str, Any]) -> Person:
    def text(value: object) -> str:
        return value if isinstance(value, str) and is_storable(value) else ""

    subject, claim = text(claims["sub"]), settings.AGENDA.oidc_groups_claim
    if not 0 < len(subject) <= 255:
        raise ValueError("the claim sub is not text of 1 to 255 characters")
    # Providers leave the claim out for someone with no group, and some give a single one without a list.
    groups = claims.get(claim) or []
    groups = [groups] if isinstance(groups, str) else groups
    if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        raise ValueError(f"the claim {claim} is not a list of names")
    return Person(
        subject,
        name=text(claims.get("preferred_username")) or text(claims.get("email")) or subject,
        details={field: text(claims.get(name)) for field, name in _DETAILS.items()},
        groups=[unicodedata.normalize("NFC", group) for group in groups if text(group)],
    )


def _failure(error: Exception) -> SignInFailed:
    log.warning("sign_in.failed", extra={"error": redact(f"{type(error).__name__}: {error}")[:500]})
    match error:
        case MismatchingStateError():
            return SignInFailed(
                400, _("This sign-in has expired, or began in another browser or at another address.")
            )
        case OAuthError(error="access_denied"):
            return SignInFailed(
                403, _("The sign-in was cancelled, or the identity provider does not allow it.")
            )
        case requests.Timeout() | urllib3.exceptions.TimeoutError() | TimeoutError():
            status, reason = 504, _("The identity provider took too long to answer.")
        case requests.exceptions.SSLError():
            status, reason = 502, _("No secure connection to the identity provider could be made.")
        case requests.ConnectionError():
            status, reason = 502, _("The identity provider cannot be reached.")
        case requests.HTTPError(response=requests.Response(status_code=code)):
            status, reason = (
                502,
                _("The identity provider answered with the error %(code)s.") % {"code": code},
            )
        case MismatchingIssuerError():
            status, reason = 502, _("The identity provider has another issuer than the setting oidc_issuer.")
        case InvalidIDTokenError():
            status, reason = 502, _("The identity provider's answer could not be verified.")
        case OAuthError(error=str(name)) if re.fullmatch("[a-z_]{1,40}", name):
            status = 502
            reason = _("The identity provider answered with the error %(code)s.") % {"code": redact(name)}
        case _:
            status, reason = 502, _("The identity provider's answer could not be understood.")
    return SignInFailed(status, reason + " " + _("The error is in the server's log."))
