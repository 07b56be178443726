"""From a request's token to the facade that it may use."""

import threading
import time
from collections import Counter

from django.conf import settings
from django.http import HttpRequest
from ninja.security import HttpBearer

from executors import tokens
from scheduler_project.api.errors import RateLimited
from scheduler_project.facade import Scheduler

COMPANY_HEADER = "Agenda-Company"


class Request(HttpRequest):
    auth: Scheduler


class Allowance:
    """Counts each token's requests in this process, a minute at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends_at = 0.0
        self._spent: Counter[int | None] = Counter()

    def spend(self, token_id: int | None, now: float) -> None:
        with self._lock:
            if now >= self._ends_at:
                self._ends_at, self._spent = now + 60, Counter()
            self._spent[token_id] += 1
            if self._spent[token_id] > settings.AGENDA.api_rate_limit:
                raise RateLimited(settings.AGENDA.api_rate_limit, int(self._ends_at - now) + 1)


allowance = Allowance()


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Scheduler | None:
        found = tokens.authenticate(token)
        if found is None:
            return None
        actor, company = found
        allowance.spend(actor.token_id, time.monotonic())
        scheduler = Scheduler(request.headers.get(COMPANY_HEADER, "").strip() or company, actor=actor)
        _ = scheduler.company  # An outsider is turned away here, also on a route that needs no company.
        return scheduler
