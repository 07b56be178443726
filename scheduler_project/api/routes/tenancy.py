"""Companies, members and tokens."""

from pydantic import BaseModel

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import Body, IfRevision, Page, Routes, whole
from scheduler_project.facade.company_deletion import CompanyDeletion
from scheduler_project.facade.groups import GroupView
from scheduler_project.facade.tenancy import CompanyView, MemberView
from scheduler_project.facade.tokens import NewToken, TokenView
from triggers.specs.document import Capacity
from triggers.specs.times import Duration

routes = Routes(tags=["companies, members and tokens"])


class Caller(BaseModel):
    name: str
    company: str
    role: str
    server_access: bool
    superuser: bool


class CompanyName(Body):
    name: str


class Concurrency(Body):
    limit: Capacity | None


class NewCompany(Body):
    slug: str
    name: str = ""


class MemberRights(Body):
    role: str
    server_access: bool | None = None


class TokenRequest(Body):
    name: str
    role: str = "viewer"
    server_access: bool = False
    superuser: bool = False
    expires_in: Duration | None = None


@routes.get("/me", response=Caller)
def get_caller(request: Request) -> Caller:
    """The rights that this token has now."""
    actor, grant = request.auth.actor, request.auth.grant
    return Caller(name=actor.name, company=request.auth.company, superuser=actor.superuser, **grant._asdict())


@routes.get("/companies", response=Page[CompanyView])
def list_companies(request: Request) -> Page[CompanyView]:
    return whole(request.auth.companies())


@routes.post("/companies", response=None)
def add_company(request: Request, body: NewCompany) -> None:
    request.auth.add_company(body.slug, body.name)


@routes.delete("/companies/{slug}", response=CompanyDeletion)
def delete_company(request: Request, slug: str, dry_run: bool = False) -> CompanyDeletion:
    """Put it on hold, and remove it for good. Repeat it until its runs end and it is `deleted`."""
    return request.auth.delete_company(slug, dry_run=dry_run, wait=False)


@routes.patch("/company", response=None)
def rename_company(request: Request, body: CompanyName, if_revision: IfRevision = None) -> None:
    """The name that screens show. The slug never changes."""
    request.auth.rename_company(body.name, if_revision=if_revision)


@routes.put("/company/concurrency", response=None)
def set_concurrency(request: Request, body: Concurrency) -> None:
    """The most runs that the company has at once in the whole cluster. A `limit` of null lifts it."""
    request.auth.set_concurrency(body.limit)


@routes.get("/members", response=Page[MemberView])
def list_members(request: Request) -> Page[MemberView]:
    return whole(request.auth.members())


@routes.put("/members/{user}", response=None)
def set_member(request: Request, user: str, body: MemberRights, if_revision: IfRevision = None) -> None:
    """Add a user who has an account, or change their role."""
    request.auth.set_member(user, body.role, server_access=body.server_access, if_revision=if_revision)


@routes.delete("/members/{user}", response=None)
def remove_member(request: Request, user: str) -> None:
    request.auth.remove_member(user)


@routes.get("/groups", response=Page[GroupView])
def list_groups(request: Request) -> Page[GroupView]:
    """The groups that have a role here: the company's own, and then those of all companies."""
    return whole(request.auth.groups())


@routes.put("/groups/{path:group}", response=None)
def set_group(
    request: Request,
    group: str,
    body: MemberRights,
    all_companies: bool = False,
    if_revision: IfRevision = None,
) -> None:
    """Give everyone in the group a role. `all_companies` is for a superuser, and covers later ones too."""
    request.auth.set_group(group, **dict(body), all_companies=all_companies, if_revision=if_revision)


@routes.delete("/groups/{path:group}", response=None)
def remove_group(request: Request, group: str, all_companies: bool = False) -> None:
    request.auth.remove_group(group, all_companies=all_companies)


@routes.get("/tokens", response=Page[TokenView])
def list_tokens(request: Request) -> Page[TokenView]:
    return whole(request.auth.tokens())


@routes.post("/tokens", response={201: NewToken})
def create_token(request: Request, body: TokenRequest) -> NewToken:
    """It is shown this once. It has no more rights than the token that asks, and is revoked with it."""
    return request.auth.create_token(**dict(body))


@routes.delete("/tokens/{path:name}", response=None)
def revoke_token(request: Request, name: str) -> None:
    request.auth.revoke_token(name)
