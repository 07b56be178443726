"""Signed-in users and monitoring, as clients of the benchmark's own web server."""

import itertools
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

CONSOLE = "/admin/c/default/"
READERS = 32
_POLL_EVERY = 0.25
_MOST_REQUESTS_A_CLIENT = 1000


@contextmanager
def signed_in(agenda, timeout=60):
    with _client(base_url=agenda.site.url, timeout=timeout) as client:
        client.get("/admin/login/").raise_for_status()
        form = {"username": "admin", "password": agenda.site.admin_password}
        form["csrfmiddlewaretoken"] = client.cookies["csrftoken"]
        answer = client.post("/admin/login/", data=form)
        if not answer.is_redirect:
            raise RuntimeError(f"Signing in failed with status {answer.status_code}.")
        yield client


def sidebar(client):
    """The paths of the screens that the home screen links to."""
    home = client.get(CONSOLE).raise_for_status().text
    return list(dict.fromkeys(re.findall(rf'href="({CONSOLE}[a-z/-]*)"', home)))


def view_a_few_pages(agenda):
    """Twice each, on new connections, so that they spread over the web server's processes."""
    with signed_in(agenda) as client:
        for path in [CONSOLE, f"{CONSOLE}jobs/", f"{CONSOLE}history/", f"{CONSOLE}executors/"] * 2:
            client.get(path, headers={"Connection": "close"}).raise_for_status()


class Crowd:
    """Inside `with`, readers fetch screens without a pause, and the monitoring routes are polled."""

    def __init__(self, agenda):
        site = agenda.site
        with signed_in(agenda) as client:
            self._screens = [site.url + path for path in sidebar(client)]
            self._cookies = dict(client.cookies)
        self._monitored = [
            f"http://127.0.0.1:{port}{path}"
            for port in (site.port, site.health_port)
            for path in ("/metrics", "/readyz")
        ]
        self._done = threading.Event()
        self._threads = ThreadPoolExecutor(READERS + len(self._monitored))

    def __enter__(self):
        screens = self._screens
        orders = [screens[n % len(screens) :] + screens[: n % len(screens)] for n in range(READERS)]
        self._clients = [
            *(self._threads.submit(self._fetch, urls, 0) for urls in orders),
            *(self._threads.submit(self._fetch, [url], _POLL_EVERY) for url in self._monitored),
        ]
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._threads.shutdown()

    def figures(self):
        answers = sum((client.result() for client in self._clients), Counter())
        failures = {key: count for key, count in answers.items() if key[1] != 200}
        for (url, outcome), count in failures.items():
            print(f"  {url} gave {outcome}, {count:,} times", flush=True)
        return {"fetched": answers.total(), "fetches_failed": sum(failures.values())}

    def _fetch(self, urls, pause):
        """Counts the answers by URL and status, or by the kind of error."""
        answers = Counter()
        with _client(cookies=self._cookies, timeout=60) as client:
            for url in itertools.islice(itertools.cycle(urls), _MOST_REQUESTS_A_CLIENT):
                try:
                    answers[url, client.get(url).status_code] += 1
                except httpx.TransportError as error:
                    answers[url, type(error).__name__] += 1
                if self._done.wait(pause):
                    break
        return answers


def _client(**options):
    # There is no TLS here, and loading the certificate store would cost more than a request.
    return httpx.Client(trust_env=False, verify=False, **options)
