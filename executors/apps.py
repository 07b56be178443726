from django.apps import AppConfig
from django.db.backends.signals import connection_created


class ExecutorsConfig(AppConfig):
    name = "executors"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from executors import sessions

        connection_created.connect(sessions.set_up)
