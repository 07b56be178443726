import os

SECRET_KEY = "nothing-is-served"
TIME_ZONE = "UTC"
INSTALLED_APPS = ["django_celery_beat", "django_celery_results"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": os.environ["PGHOST"],
        "PORT": os.environ["PGPORT"],
        "USER": os.environ["PGUSER"],
        "NAME": os.environ["PGDATABASE"],
        "CONN_MAX_AGE": None,
        "OPTIONS": {"server_side_binding": True, "prepare_threshold": 5},
    }
}
# PostgreSQL would refuse a connection for each of a thousand greenlets.
if int(os.environ["BENCH_WORKERS"]) > 50:
    DATABASES["default"].update(CONN_MAX_AGE=0, OPTIONS={"pool": {"max_size": 20}})
