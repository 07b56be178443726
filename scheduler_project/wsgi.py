"""For a WSGI server of your own. It has the health routes; the drain needs `agenda web`."""

from django.core.wsgi import get_wsgi_application

from scheduler_project.processes.startup import start_django

start_django(screens=True)

from scheduler_project.monitoring.roles import monitor_web  # noqa: E402

_health = monitor_web(draining=lambda: False)
_health.start_self_probe()
application = _health.wsgi(get_wsgi_application())
