"""A form that is sent twice, as by a double click, does its work once.

Each form that a page shows has its own random `submission` field. A repeat is led where the first one led.
"""

import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from executors.errors import Refused
from orchestration.models import Submission
from orchestration.runtime.connection_pool import give_back

# Tells forms.js which form has been saved, so that it drops that draft.
SAVED_COOKIE = "agenda_saved"
_KEPT_FOR = timedelta(hours=1)
# A test alert, the slowest of all buttons, takes up to half a minute.
_LONGEST_WAIT = 35
_POLL_INTERVAL = 0.1


def once(request: HttpRequest, view: Callable[[], HttpResponse]) -> HttpResponse:
    key = request.POST.get("submission", "")
    if not re.fullmatch("[0-9a-f]{32}", key):
        return view()
    Submission.objects.filter(at__lt=Now() - _KEPT_FOR).delete()
    submission = _take_or_await(_digest(request))
    if submission.answer:
        for level, text in submission.answer["messages"]:
            messages.add_message(request, level, text)
        response: HttpResponse = HttpResponseRedirect(submission.answer["location"])
    else:
        try:
            response = view()
            submission.answer = _success(request, response)
        finally:
            # What was refused, or only previewed, may be sent again.
            if submission.answer:
                submission.save()
            else:
                submission.delete()
    if submission.answer:
        response.set_cookie(SAVED_COOKIE, key, max_age=60, samesite="Lax", secure=request.is_secure())
    return response


def _digest(request: HttpRequest) -> str:
    """Keyed, since the form may hold a secret's value."""
    fields = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    sent = ascii((request.user.pk, request.get_full_path(), fields))
    return salted_hmac(__name__, sent, algorithm="sha256").hexdigest()


def _take_or_await(digest: str) -> Submission:
    """A new row, with no answer, or the row of the same form's earlier success."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        submission, is_first = Submission.objects.get_or_create(digest=digest)
        if is_first or submission.answer:
            return submission
        give_back()
        time.sleep(_POLL_INTERVAL)
    raise Refused(
        _("This was already sent, and has not been answered yet. See in Audit whether it was done.")
    )


def _success(request: HttpRequest, response: HttpResponse) -> dict[str, Any] | None:
    if not isinstance(response, HttpResponseRedirect):
        return None
    storage: Any = messages.get_messages(request)
    told = [(message.level, str(message)) for message in storage]
    storage.used = False  # They are for the next page.
    if any(level == messages.ERROR for level, _text in told):
        return None
    return {"location": response.url, "messages": told}
