"""The Django project of `IdentityProvider`. The protocol is all django-oauth-toolkit's."""

import json
import sys
import time
from pathlib import Path

import django
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

PORT, CLIENT_ID, CLIENT_SECRET, PASSWORD, *CALLBACKS = sys.argv[1:]
KEY = rsa.generate_private_key(65537, 2048).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
PAGES = {
    "registration/login.html": '<form method="post">{% csrf_token %}{{ form }}<button>Enter</button></form>'
}

settings.configure(
    SECRET_KEY="of-the-tests-identity-provider",
    ALLOWED_HOSTS=["localhost"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=[
        *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")),
        "oauth2_provider",
    ],
    MIGRATION_MODULES=dict.fromkeys(("auth", "contenttypes", "sessions", "oauth2_provider")),
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "provider.sqlite3"}},
    MIDDLEWARE=[
        f"{__name__}.as_arranged",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    AUTHENTICATION_BACKENDS=[f"{__name__}.People"],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "loaders": [
                    ("django.template.loaders.locmem.Loader", PAGES),
                    "django.template.loaders.app_directories.Loader",
                ]
            },
        }
    ],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": KEY.decode(),
        "OIDC_RP_INITIATED_LOGOUT_ENABLED": True,
        "OIDC_RP_INITIATED_LOGOUT_ALWAYS_PROMPT": False,
        "PKCE_REQUIRED": True,
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Claims",
        "SCOPES": {scope: scope for scope in ("openid", "profile", "email", "groups")},
    },
)
django.setup()

# These need the settings.
from django.contrib.auth.backends import ModelBackend  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


def arranged(key):
    return json.loads(Path("arranged.json").read_text())[key]


class People(ModelBackend):
    def authenticate(self, request, username=None, password=None):
        if username in arranged("people") and password == PASSWORD:
            return User.objects.get_or_create(username=username)[0]
        return None


class Claims(OAuth2Validator):
    oidc_claim_scope = OAuth2Validator.oidc_claim_scope | {"groups": "groups", "roles": "profile"}

    def get_additional_claims(self, request):
        login = request.user.username
        return {"sub": login, **arranged("people")[login]}

    def get_id_token_dictionary(self, *args):
        claims, expires_at = super().get_id_token_dictionary(*args)
        kept = {key: claims[key] for key in claims.keys() - arranged("only_in_userinfo")}
        return kept | arranged("id_token"), expires_at


def as_arranged(get_response):
    def slowly(body, pause):
        for character in body:
            yield character
            time.sleep(pause)

    def answer(request):
        if other := arranged("answers").get(request.path.strip("/")):
            if "pause" in other:
                return StreamingHttpResponse(slowly(other["body"], other["pause"]))
            return HttpResponse(other.get("body", ""), "application/json", other.get("status", 200))
        response = get_response(request)
        if "openid-configuration" in request.path:
            return JsonResponse(json.loads(response.content) | arranged("discovery"))
        return response

    return answer


urlpatterns = [
    path("o/", include("oauth2_provider.urls")),
    path("accounts/login/", LoginView.as_view()),
    path("", lambda request: HttpResponse(f"At the provider: {request.user}")),
]

call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
Application.objects.get_or_create(
    client_id=CLIENT_ID,
    client_secret=CLIENT_SECRET,
    hash_client_secret=False,
    client_type="confidential",
    authorization_grant_type="authorization-code",
    algorithm="RS256",
    redirect_uris=" ".join(CALLBACKS),
    skip_authorization=True,
)
run("127.0.0.1", int(PORT), get_wsgi_application(), threading=True)
