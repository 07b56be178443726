import os

import dj_database_url

SECRET_KEY = "the-shops-own-key-which-is-only-for-tests"
ALLOWED_HOSTS = ["shop.example"]
SECURE_SSL_REDIRECT = True
TIME_ZONE = "America/Manaus"
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django_celery_beat.apps.BeatConfig",
    "stock",
]
AUTH_USER_MODEL = "stock.Clerk"
AUTHENTICATION_BACKENDS = ["stock.login.ClerksOnly"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {**dj_database_url.parse(os.environ["SHOP_DATABASE"]), "ATOMIC_REQUESTS": True}}
ROOT_URLCONF = "shop.urls"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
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

CELERY_BROKER_URL = os.environ["SHOP_BROKER"]
CELERY_RESULT_BACKEND = CELERY_BROKER_URL
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_TASK_DEFAULT_QUEUE = "shop"
CELERY_TASK_ROUTES = {"stock.tasks.*": {"queue": "shop"}}
