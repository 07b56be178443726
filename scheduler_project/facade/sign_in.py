"""The two ways to an account without a password: the identity provider, and a link from the shell."""

import re
import unicodedata
from datetime import timedelta
from itertools import count
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core import signing
from django.db import IntegrityError

from executors import identities
from executors.access import Actor
from executors.errors import Refused, phrase
from executors.models import Identity
from scheduler_project.facade.accounts import Accounts, find_account
from triggers import catalog

LINK_LIFE = timedelta(minutes=10)
_LINK_SALT = "agenda.sign-in-link"


class Person(NamedTuple):
    """What the identity provider says of whoever has signed in. `details` are by the account's fields."""

    subject: str
    name: str
    details: dict[str, str]
    groups: list[str]


class SignIn(Accounts):
    def account_of(self, person: Person) -> User:
        """Found by issuer and subject alone, or else made. From now on its groups are these."""
        with self._changing():
            catalog.lock_names(0, "accounts")  # Or two first sign-ins could make one account twice.
            identity = identities.current().filter(subject=person.subject).select_related("user").first()
            user = identity.user if identity else _new_account(person)
            self._act_as(user)
            if identity is None:
                issuer = settings.AGENDA.oidc_issuer
                # Version 0.1.0 deletes an account, and leaves its identity behind.
                identities.current().filter(subject=person.subject).delete()
                identity = Identity.objects.create(user=user, issuer=issuer, subject=person.subject)
                self.audit_account(None, user)
            self._record_groups(identity, person.groups)
        return user

    def _record_groups(self, identity: Identity, groups: list[str]) -> None:
        old, new = set(identity.groups), set(groups)
        if old != new:
            Identity.objects.filter(pk=identity.pk).update(groups=sorted(new))
            self._audit(
                "account.groups_changed",
                identity.user.get_username(),
                shared=True,
                joined=sorted(new - old),
                left=sorted(old - new),
            )

    def make_link_token(self, username: str) -> str:
        """It signs that account in, once. Only for the server's shell, since it lets one pass for another."""
        with self._changing() as now:
            user = find_account(username)
            if not user.is_active:
                raise Refused(phrase("The account {name!r} is disabled.", name=user.get_username()))
            self._audit("account.link_made", user.get_username(), shared=True)
        return signing.dumps(
            [str(user.pk), _last_sign_in(user), (now + LINK_LIFE).timestamp()], salt=_LINK_SALT
        )

    def account_of_link(self, token: str, *, use: bool = False) -> User:
        """With `use`, the link ends, as do the account's other links."""
        refusal = Refused(
            phrase("This link has been used, or has expired. Make another with `agenda sign-in-link`.")
        )
        try:
            key, last_sign_in, expires_at = signing.loads(token, salt=_LINK_SALT)
        except signing.BadSignature:
            raise refusal from None
        with self._changing() as now:
            user = get_user_model()._default_manager.select_for_update().filter(pk=key).first()
            if not (user and user.is_active and _last_sign_in(user) == last_sign_in):
                raise refusal
            if now.timestamp() > expires_at:
                raise refusal
            if use:
                user.last_login = now
                user.save(update_fields=["last_login"])
                self._act_as(user)
                self._audit("account.link_used", user.get_username(), shared=True)
        return user

    def _act_as(self, user: User) -> None:
        """For the audit trail, once it is known who is signing in."""
        self.actor = Actor(user.get_username(), "screen")


def _last_sign_in(user: User) -> float | None:
    return user.last_login.timestamp() if user.last_login else None


def _new_account(person: Person) -> User:
    """A project that has adopted Agenda may have a user model of its own, with other fields."""
    model = get_user_model()
    room = {field.name: getattr(field, "max_length", None) for field in model._meta.concrete_fields}
    values = {key: value[: room[key]] for key, value in person.details.items() if key in room}
    wanted = values.get(model.USERNAME_FIELD) or person.name  # Such a model may go by e-mail address.
    values[model.USERNAME_FIELD] = _free_name(wanted, room[model.USERNAME_FIELD] or 150)
    user = model(**values)
    user.set_unusable_password()
    try:
        user.save()
    except IntegrityError:
        raise Refused(
            phrase("The account cannot be made: another has the same details, or it needs more of them.")
        ) from None
    return user


def _free_name(wanted: str, longest: int) -> str:
    """`ana`, or `ana-2` if an account has that name in any letter case."""
    model = get_user_model()
    base = re.sub(r"[^\w.@+-]+", "-", unicodedata.normalize("NFKC", wanted)).strip("-") or "user"
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    names = (base[: longest - len(suffix)] + suffix for suffix in suffixes)
    lookup = f"{model.USERNAME_FIELD}__iexact"
    return next(name for name in names if not model._default_manager.filter(**{lookup: name}).exists())
