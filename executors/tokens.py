"""From the text of an API token to the actor that it stands for."""

from datetime import datetime, timedelta
from hashlib import sha256
from secrets import token_urlsafe

from executors.access import Actor, Grant
from executors.clock import database_now
from executors.companies import behind_breaker
from executors.models import Role, Token

SHOWN = 12
# A busy token would otherwise cost a write for every read.
_NOTE_USE_EVERY = timedelta(minutes=1)


def new_text() -> str:
    return f"agenda_{token_urlsafe(32)}"


def digest_of(text: str) -> str:
    """A fast hash is enough: 256 random bits cannot be guessed."""
    return sha256(text.encode(errors="replace")).hexdigest()


def authenticate(text: str) -> tuple[Actor, str] | None:
    """The actor and its company's slug, unless the token is unknown, revoked, expired or without rights."""
    live = Token.objects.filter(digest=digest_of(text.strip()), revoked_at=None)
    token = behind_breaker(live.select_related("company", "user").first)
    now = database_now()
    if token is None or not (actor := actor_of(token, maker_of(token), now)):
        return None
    if token.last_used_at is None or now - token.last_used_at > _NOTE_USE_EVERY:
        live.update(last_used_at=now)
    return actor, token.company.slug


def maker_of(token: Token) -> Actor:
    return Actor.of_user(token.user) if token.user else Actor.local()


def actor_of(token: Token, maker: Actor, now: datetime) -> Actor | None:
    """Until it expires, it has what it was given, as far as its maker still has that too."""
    bound = maker.grant_in(token.company_id)
    if bound is None or (token.expires_at and token.expires_at <= now):
        return None
    role = token.role if bound.covers(Role(token.role)) else bound.role
    return Actor(
        f"token {token.name}",
        "api",
        token.superuser and maker.superuser,
        {token.company_id: Grant(role, token.server_access and bound.server_access)},
        user_id=token.user_id,
        token_id=token.pk,
    )
