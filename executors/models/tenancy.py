"""Companies, and what each has of tags, members, secrets and tokens."""

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from executors.models.servers import Executor


class Company(models.Model):
    slug = models.SlugField(_("slug"), max_length=63, unique=True)
    name = models.CharField(_("name"), max_length=200, blank=True)
    primary = models.ForeignKey(
        Executor, models.SET_NULL, null=True, blank=True, related_name="primary_of", verbose_name=_("primary")
    )
    # An operator's choice: it takes the role back whenever it is available.
    chosen_primary = models.ForeignKey(Executor, models.SET_NULL, null=True, blank=True, related_name="+")
    # The ids of the executors that held the role when their maintenance began, earliest first, or null.
    primary_owed_to = models.JSONField(null=True, editable=False)
    # From then on nobody finds it, and its rows are being removed. This row goes last.
    deleted_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = _("company")
        verbose_name_plural = _("companies")
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name or self.slug


class Tag(models.Model):
    company = models.ForeignKey(Company, models.CASCADE, related_name="tags", verbose_name=_("company"))
    name = models.CharField(_("name"), max_length=200)
    executor = models.ForeignKey(Executor, models.PROTECT, related_name="tags", verbose_name=_("executor"))
    # The boot that consumes this tag's queue. Until that is the current one, wakes go to its own queue.
    consumer_boot_id = models.UUIDField(null=True, editable=False)

    class Meta:
        verbose_name = _("tag")
        verbose_name_plural = _("tags")
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["company", "name"], name="one_tag_per_name")]

    def __str__(self) -> str:
        return self.name


class Role(models.TextChoices):
    """In rising order: each role may do all that the ones before it may."""

    VIEWER = "viewer", _("Viewer")
    OPERATOR = "operator", _("Operator")
    ADMIN = "admin", _("Admin")


class Membership(models.Model):
    company = models.ForeignKey(
        Company, models.CASCADE, related_name="memberships", verbose_name=_("company")
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="agenda_memberships", verbose_name=_("user")
    )
    role = models.CharField(_("role"), max_length=10, choices=Role, default=Role.VIEWER)
    # Commands, HTTP requests, Celery tasks and probed connections reach into the server.
    server_access = models.BooleanField(_("server access"), default=False)

    class Meta:
        verbose_name = _("member")
        verbose_name_plural = _("members")
        constraints = [models.UniqueConstraint(fields=["company", "user"], name="one_membership_per_user")]

    def __str__(self) -> str:
        return f"{self.user} @ {self.company}"


class Identity(models.Model):
    """Who an account is at an identity provider. Not by name or e-mail address, which change hands."""

    # No constraint, which would keep version 0.1.0 from deleting an account.
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, db_constraint=False, related_name="agenda_identity"
    )
    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    # Their names, as of the last sign-in.
    groups = models.JSONField(default=list)

    class Meta:
        verbose_name = _("identity")
        verbose_name_plural = _("identities")
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_per_subject")]

    def __str__(self) -> str:
        return f"{self.subject} @ {self.issuer}"


class GroupRole(models.Model):
    """A role for everyone in one of the identity provider's groups."""

    # Empty for all companies, later ones too. No constraint, which version 0.1.0 would not know of.
    company = models.ForeignKey(
        Company, models.CASCADE, null=True, db_constraint=False, related_name="group_roles"
    )
    group = models.CharField(max_length=200)
    role = models.CharField(max_length=10, choices=Role)
    server_access = models.BooleanField(default=False)

    class Meta:
        ordering = ["group"]
        constraints = [
            models.UniqueConstraint(fields=["group", "company"], name="one_role_per_group"),
            models.UniqueConstraint(
                fields=["group"], condition=models.Q(company=None), name="one_shared_role_per_group"
            ),
        ]

    def __str__(self) -> str:
        return self.group


class Secret(models.Model):
    """A value that a company's jobs may read. A connection is a secret URL that readiness probes.

    With no company it is shared: it holds the URL of a shared alert rule, and no job can read it.
    """

    company = models.ForeignKey(
        Company, models.CASCADE, null=True, related_name="secrets", verbose_name=_("company")
    )
    name = models.CharField(_("name"), max_length=200)
    ciphertext = models.TextField(editable=False)
    is_connection = models.BooleanField(_("connection"), default=False)
    updated_at = models.DateTimeField(_("changed"), auto_now=True)

    class Meta:
        verbose_name = _("secret")
        verbose_name_plural = _("secrets")
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["company", "name"], name="one_secret_per_name"),
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(company=None), name="one_shared_secret_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Token(models.Model):
    """A key to the REST API. Only its digest is kept."""

    company = models.ForeignKey(Company, models.CASCADE, related_name="tokens", verbose_name=_("company"))
    name = models.CharField(_("name"), max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # Its first characters, by which a person can tell which one they hold.
    prefix = models.CharField(max_length=20)
    role = models.CharField(_("role"), max_length=10, choices=Role)
    server_access = models.BooleanField(_("server access"), default=False)
    superuser = models.BooleanField(default=False)

    created_by = models.CharField(max_length=200)
    # Whose present rights bound it. Empty for one that was made on the server itself.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="agenda_tokens"
    )
    # The token through which it was made, and with which it is revoked.
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")

    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")
        constraints = [
            models.UniqueConstraint(
                fields=["company", "name"], condition=models.Q(revoked_at=None), name="one_token_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name
