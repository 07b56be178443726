"""Keys to the REST API."""

from datetime import datetime, timedelta
from typing import Literal

from executors import tokens
from executors.access import Actor
from executors.clock import database_now
from executors.errors import Forbidden, Refused, phrase
from executors.models import Role, Token
from scheduler_project.facade.core import Core, View
from triggers import catalog
from triggers.specs import folded
from triggers.specs.text import name as checked_name

MOST_TOKENS = 1000
LONGEST_NAME = 100
LONGEST_LIFE = timedelta(days=3660)


class TokenRights(View):
    role: str
    server_access: bool
    superuser: bool


class TokenView(View):
    """`prefix` is how the token begins. `last_used_at` may be a minute behind.

    `role`, `server_access` and `superuser` are what it was given, and `rights` what it has now. `state` is
    `working`, `reduced` or `no_access` if its maker has lost some or all of their rights, or `expired`.
    """

    name: str
    prefix: str
    role: str
    server_access: bool
    superuser: bool
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    state: Literal["working", "reduced", "no_access", "expired"]
    rights: TokenRights | None


class NewToken(TokenView):
    """`token` is shown this once: only its digest is kept."""

    token: str


class Tokens(Core):
    def tokens(self) -> list[TokenView]:
        """Those that have not been revoked, by name."""
        self._require(Role.ADMIN)
        rows = list(self._company.tokens.filter(revoked_at=None).select_related("user").order_by("name"))
        one_of_each_maker, now = {row.user_id: row for row in rows}, database_now()
        makers = {key: tokens.maker_of(row) for key, row in one_of_each_maker.items()}
        return [_view(row, makers[row.user_id], now) for row in rows]

    def create_token(
        self,
        name: str,
        role: str = "viewer",
        *,
        server_access: bool = False,
        superuser: bool = False,
        expires_in: timedelta | None = None,
    ) -> NewToken:
        """For an admin. It never has more rights than its maker has at the time of its use.

        A `superuser` token manages executors and reaches every company. One that is made through another
        token expires no later than that one, and is revoked with it.
        """
        self._require(Role.ADMIN)
        name, role = _checked(name, role.strip().lower(), expires_in)
        if superuser:
            self._require_superuser(phrase("Making a superuser's token"))
            role, server_access = Role.ADMIN.value, True
        if server_access:
            self._require_server_access(phrase("A token with server access"))
        with self._changing() as now:
            catalog.lock_names(self._company.pk, "tokens")
            self._require_room_for(name)
            ends = [expires_in and now + expires_in, self._own_expiry()]
            text = tokens.new_text()
            row = self._company.tokens.create(
                name=name,
                digest=tokens.digest_of(text),
                prefix=text[: tokens.SHOWN],
                role=role,
                server_access=server_access,
                superuser=superuser,
                created_by=self.actor.name[:200],
                user_id=self.actor.user_id,
                parent_id=self.actor.token_id,
                created_at=now,
                expires_at=min((end for end in ends if isinstance(end, datetime)), default=None),
            )
            self._audit("token.created", name, role=role, server_access=server_access, superuser=superuser)
        return NewToken(token=text, **dict(_view(row, tokens.maker_of(row), now)))

    def revoke_token(self, name: str) -> None:
        """It stops working at once, and so do the tokens that were made through it."""
        with self._changing(Role.ADMIN) as now:
            live = Token.objects.filter(revoked_at=None)
            own = live.filter(company=self._company)
            name = catalog.Names("token", own.values_list("name", flat=True)).resolve(name)
            doomed = own.filter(name=name)
            while keys := list(doomed.values_list("id", flat=True)):
                live.filter(pk__in=keys).update(revoked_at=now)
                doomed = live.filter(parent__in=keys)
            self._audit("token.revoked", name)

    def _own_expiry(self) -> datetime | None:
        if self.actor.token_id is None:
            return None
        # Locked, so that a revocation either comes first or finds the new token.
        parent = Token.objects.select_for_update().filter(pk=self.actor.token_id, revoked_at=None).first()
        if parent is None:
            raise Forbidden(phrase("This token has just been revoked."))
        return parent.expires_at

    def _require_room_for(self, name: str) -> None:
        names = list(self._company.tokens.filter(revoked_at=None).values_list("name", flat=True))
        if folded(name) in map(folded, names):
            raise Refused(
                phrase(
                    "There is already a token named {name!r}. Revoke it, or choose another name.", name=name
                )
            )
        if len(names) >= MOST_TOKENS:
            raise Refused(
                phrase("A company has at most {most:,} tokens. Revoke some first.", most=MOST_TOKENS)
            )


def _view(row: Token, maker: Actor, now: datetime) -> TokenView:
    rights = None
    if actor := tokens.actor_of(row, maker, now):
        role, server_access = actor.grants[row.company_id]
        rights = TokenRights(role=role, server_access=server_access, superuser=actor.superuser)
        state = "working" if rights == TokenRights.model_validate(row, from_attributes=True) else "reduced"
    else:
        state = "expired" if row.expires_at and row.expires_at <= now else "no_access"
    stored = {name: getattr(row, name) for name in TokenView.model_fields.keys() - {"state", "rights"}}
    return TokenView.model_validate({**stored, "state": state, "rights": rights})


def _checked(name: str, role: str, expires_in: timedelta | None) -> tuple[str, str]:
    try:
        name = checked_name(name)
    except ValueError as error:
        raise Refused(phrase("The token's name is wrong. {error}", error=error)) from None
    if len(name) > LONGEST_NAME:
        raise Refused(phrase("A token's name has at most {most} characters.", most=LONGEST_NAME))
    if role not in Role.values:
        raise Refused(
            phrase("{role!r} is not a role. Use {known}.", role=role[:40], known=", ".join(Role.values))
        )
    if expires_in is not None and not timedelta(0) < expires_in <= LONGEST_LIFE:
        raise Refused(
            phrase("A token's life must be longer than zero, and at most ten years. Or leave it out.")
        )
    return name, role
