"""The job module of these tests' sites."""

import time
from pathlib import Path

from django.contrib.auth import get_user_model
from prometheus_client import Counter

from scheduler_project import Check, job, register_probe

GREETINGS = Counter("shop_greetings", "A job module's own metric.")


@job("greet")
def greet(ctx):
    GREETINGS.inc()


@job("hold")
def hold(ctx, until):
    """Runs until the test makes that file."""
    while not Path(until).exists():
        time.sleep(0.05)


@job("reveal")
def reveal(ctx, name, into):
    Path(into).write_text(ctx.secret(name))


@register_probe("ledger")
def ledger():
    if Path("ledger-is-slow").exists():
        return Check("degraded", reason="slow")
    if Path("ledger-uses-the-orm").exists():
        get_user_model().objects.exists()
    return None
