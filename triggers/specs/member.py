"""Roles for the groups of the identity provider."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator

from executors.errors import phrase
from triggers.specs.faults import WrongKey
from triggers.specs.spec import Spec
from triggers.specs.text import Name
from triggers.specs.values import Flag, listed, one_of

MOST_GROUPS = 1000

RoleName = Literal["viewer", "operator", "admin"]


class MemberSpec(Spec):
    """Everyone in `group` has `role`. The name is the identity provider's, in the same letter case."""

    example = "{group: oncall, role: operator}"
    hints = dict.fromkeys(
        ("user", "username", "email"),
        phrase("A file gives roles only to groups. For one account, see `agenda members set`."),
    )

    group: Name
    role: Annotated[RoleName, one_of(get_args(RoleName))]
    server_access: Flag = False


def _each_group_once(members: tuple[MemberSpec, ...]) -> tuple[MemberSpec, ...]:
    if len(members) > MOST_GROUPS:
        raise ValueError(phrase("At most {most:,} groups can have a role here.", most=MOST_GROUPS))
    seen = set()
    for index, member in enumerate(members):
        if member.group in seen:
            message = phrase("The group {name!r} is given twice. Keep one.", name=member.group)
            raise WrongKey(message, index, "group")
        seen.add(member.group)
    return members


Members = Annotated[tuple[MemberSpec, ...], BeforeValidator(listed), AfterValidator(_each_group_once)]
