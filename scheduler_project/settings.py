"""Django's settings, derived from Agenda's own (docs/settings.md)."""

import re
from datetime import timedelta
from urllib.parse import quote

from health.redaction import keep_secret
from scheduler_project.config import Config, hosts, load_config
from scheduler_project.config.backends import authentication_backends
from scheduler_project.config.database import database_settings
from scheduler_project.config.zone import wanted_tz, zone_for_django
from scheduler_project.console.theme import unfold_settings
from scheduler_project.logs import logging_settings

# A project that has adopted Agenda runs this module with its own, to get the screens.
AGENDA: Config = globals().get("AGENDA") or load_config()
for _secret in AGENDA.secrets:
    keep_secret(_secret)

DEBUG = False
SECRET_KEY = AGENDA.secret_key
SECRET_KEY_FALLBACKS = list(AGENDA.old_secret_keys)
LOGGING = logging_settings(AGENDA.log_level, AGENDA.log_format)

INSTALLED_APPS = [
    # In this order, each overrides the templates of the next. Nothing registers itself with our admin site.
    "scheduler_project.console",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "ninja",  # Or its docs page would load its scripts from the internet.
    "executors",
    "triggers",
    "orchestration",
]

DATABASES = {"default": database_settings(AGENDA)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_TZ = True
TIME_ZONE = zone_for_django(AGENDA)  # The database's sessions, and all that is stored, stay in UTC.
AGENDA_TZ = wanted_tz(AGENDA)
LANGUAGE_CODE = "pt-br"
LANGUAGES = [("pt-br", "Português (Brasil)"), ("en", "English")]

FORCE_SCRIPT_NAME = hosts.path_prefix(AGENDA) or None
_PREFIX = quote(FORCE_SCRIPT_NAME or "", safe="/~:@!$&'()*+,=")  # As Django writes it in links.

ROOT_URLCONF = "scheduler_project.urls"
WSGI_APPLICATION = "scheduler_project.wsgi.application"
MIDDLEWARE = [
    "scheduler_project.processes.path_prefix.PathPrefixMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "scheduler_project.processes.outage.DatabaseOutageMiddleware",
    "axes.middleware.AxesMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Static files are served from the installed packages, so there is no collectstatic step.
STATIC_URL = f"{_PREFIX}/static/"
WHITENOISE_STATIC_PREFIX = "/static/"
WHITENOISE_USE_FINDERS = True
UNFOLD = unfold_settings(STATIC_URL)
# The editor posts about twenty fields for each of a job's triggers.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 12_000
# A folder of job files may have one for each company.
DATA_UPLOAD_MAX_NUMBER_FILES = 1_000

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = f"{_PREFIX}/"
AUTHENTICATION_BACKENDS = authentication_backends(AGENDA, ["django.contrib.auth.backends.ModelBackend"])
# By name and address together: behind a proxy all share one address, and one typist would lock out the rest.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_FORM_FIELD = "username"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_LOCKOUT_TEMPLATE = "console/locked.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_VERBOSE = False
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{validator}"}
    for validator in (
        "UserAttributeSimilarityValidator",
        "MinimumLengthValidator",
        "CommonPasswordValidator",
        "NumericPasswordValidator",
    )
]

ALLOWED_HOSTS = hosts.allowed_hosts(AGENDA)
CSRF_FAILURE_VIEW = "scheduler_project.console.error_pages.stale_form"
CSRF_TRUSTED_ORIGINS = hosts.trusted_origins(AGENDA)
# Cookies ignore ports, so Django's default name would clash with another project's on localhost.
# The path is in the name because the cookie of an installation at / is sent to one below it too.
SESSION_COOKIE_NAME = "agenda_session" + re.sub(r"[^A-Za-z0-9]", "_", _PREFIX)
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _PREFIX or "/"
if AGENDA.behind_tls_proxy:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 86400
    # HSTS for subdomains and browsers' preload lists binds hosts that are not Agenda's to decide for.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
