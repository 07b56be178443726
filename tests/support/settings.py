"""Django's settings for in-process tests: the real ones, read from an environment of the tests' own."""

import gc
import os
from urllib.parse import quote

from tests.support.environment import SECRET_KEY as _SECRET_KEY
from tests.support.environment import is_foreign
from tests.support.janitor import temporary_folder
from tests.support.once import shared_folder

gc.set_threshold(50_000)  # With Python's 700, imports and migrations spend a fifth of their time collecting.

_storage = os.environ.get("AGENDA_TEST_STORAGE", "postgres")
if _storage not in ("postgres", "sqlite"):
    raise ValueError(f"AGENDA_TEST_STORAGE is postgres or sqlite, not {_storage!r}")

shared_folder()  # Before xdist starts its workers.
_home = temporary_folder("tests")
for _name in list(filter(is_foreign, os.environ)):
    del os.environ[_name]
os.environ.update(
    DJANGO_SETTINGS_MODULE=__name__,
    AGENDA_CONFIG=os.devnull,
    AGENDA_HOME=str(_home),
    AGENDA_SECRET_KEY=_SECRET_KEY,
    AGENDA_TIMEZONE="UTC",
)
if _storage == "postgres":
    # A socket that nobody listens on, until a test asks for the database and the server is started.
    os.environ["DATABASE_URL"] = f"postgres://agenda@{quote(str(_home), safe='')}/agenda"

from scheduler_project.settings import *  # noqa: E402, F403
from scheduler_project.settings import DATABASES  # noqa: E402

if _storage == "sqlite":
    # A file, since threads and processes must share it as they do in production.
    DATABASES["default"]["TEST"] = {"NAME": DATABASES["default"]["NAME"]}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Or every test client would index all static files first.
