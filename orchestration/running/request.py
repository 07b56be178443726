"""Makes a job's HTTP request in the event loop, and keeps the answer as its output."""

import asyncio
import codecs
import json
import ssl
import zlib
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from executors.errors import Refused, phrase
from health import network_errors
from health.certificates import trusting
from health.redaction import redact
from orchestration.running import results
from orchestration.running.scope import RunScope
from orchestration.runtime.aiohttp_internals import HeadFirstConnector
from orchestration.states import SUCCESS, Outcome, Reason, Status

CONNECT_TIMEOUT = 30.0
# For a job with no timeout of its own: how long the server may stay silent.
SILENCE_TIMEOUT = 3600.0
MOST_REDIRECTS = 20
_LONGEST_HEADER = 100_000
_REDIRECTS = (301, 302, 303, 307, 308)
_PROXIES = getproxies_environment()


class _RequestFailed(Exception):
    pass


async def run_request(scope: RunScope) -> Outcome:
    try:
        status, body = await _request(scope)
    except Refused as error:
        return scope.failure(Reason.COULD_NOT_START, str(error))
    except (_RequestFailed, aiohttp.ClientError, TimeoutError, ValueError) as error:
        return scope.failure(Reason.REQUEST_FAILED, _described(error))
    if status in (scope.run.options.get("success") or range(200, 300)):
        return results.of_answer(scope, SUCCESS, body)
    return Outcome(Status.FAIL, Reason.HTTP_STATUS, {"status": status})


async def _request(scope: RunScope) -> tuple[int, str]:
    """Gives the status of the last answer and, for a step, the start of its body."""
    options = scope.run.options
    own = {name: value.strip() for name, value in scope.with_secrets(options.get("headers", {})).items()}
    method, url = options.get("method", "GET"), _as_written(scope.run.target)
    body, content_type = _encoded(options.get("body"))
    headers = CIMultiDict({"User-Agent": "Agenda", **content_type})
    if url.user or url.password:
        credentials = f"{url.user or ''}:{url.password or ''}".encode()
        own = {**own, "Authorization": f"Basic {b64encode(credentials).decode()}"}
    headers.update(own)
    if scope.traceparent:
        headers["traceparent"] = scope.traceparent

    async with await _session(options.get("verify", True), scope.run.timeout) as session:
        for _ in range(MOST_REDIRECTS + 1):
            async with session.request(
                method,
                url.with_user(None),
                headers=headers,
                data=body,
                proxy=_proxy(url),
                allow_redirects=False,
            ) as response:
                version, status, location = (
                    response.version,
                    response.status,
                    response.headers.get("Location"),
                )
                scope.output.write(
                    f"HTTP/{'.'.join(map(str, version or ()))} {status} {response.reason or ''}\n"
                )
                if status not in _REDIRECTS or not location or status in options.get("success", ()):
                    return status, await _copy_body(response, scope)
            following = url.join(_as_written(location))
            scope.output.write(f"Location: {redact(str(following))}\n")
            if status == 303 and method != "HEAD":
                method, body = "GET", None
                headers.popall("Content-Type", None)
            elif status in (301, 302) and (method not in ("GET", "HEAD") or body):
                raise _RequestFailed(
                    phrase(
                        "the server answered {status} with Location {following} and a {method} does not "
                        "follow that. Use that URL, or add {status} to the job's `success`.",
                        status=status,
                        following=following,
                        method=method,
                    )
                )
            if not _is_same_site(url, following):  # The job's own headers may hold secrets.
                for name in own.keys() - {name for name in own if name.lower() == "content-type"}:
                    headers.popall(name, None)
            url = following
    raise _RequestFailed(phrase("the server redirected it more than {most} times.", most=MOST_REDIRECTS))


async def _session(verify: bool | str, timeout: float | None) -> aiohttp.ClientSession:
    """One for each run, so that no cookie or connection passes from one job to another."""
    try:
        # A file of the job's own is read each time, since it may have been renewed.
        context = (
            await asyncio.to_thread(trusting, verify) if isinstance(verify, str) else verify and usual_trust()
        )
    except (OSError, ssl.SSLError) as error:
        why = error.strerror or error
        raise Refused(
            phrase("cannot read the certificates in {verify}: {why}.", verify=verify, why=why)
        ) from None
    return aiohttp.ClientSession(
        connector=HeadFirstConnector(context),
        cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
        timeout=aiohttp.ClientTimeout(
            sock_connect=CONNECT_TIMEOUT, sock_read=None if timeout else SILENCE_TIMEOUT
        ),
        skip_auto_headers=["Content-Type"],
        middlewares=[_only_once],
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
        auto_decompress=False,  # It would fail the request for an encoding that it does not know.
        headers={"Accept-Encoding": "gzip, deflate"},
    )


@cache
def usual_trust() -> ssl.SSLContext:
    return trusting()


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would send a GET, PUT or DELETE again, though the first may have worked."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _RequestFailed(_described(error)) from None


async def _copy_body(response: aiohttp.ClientResponse, scope: RunScope) -> str:
    """The status has decided the outcome. A body that is broken or cut short is only noted."""
    decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with suppress(LookupError, UnicodeError):
        b"ab".decode(response.charset or "utf-8", "replace")  # Refuses a codec that is not for text.
        decoder = codecs.getincrementaldecoder(response.charset or "utf-8")(errors="replace")
    kept = ""
    try:
        async for data in _unpacked(response):
            scope.output.write(text := decoder.decode(data))
            if scope.run.parent_id and len(kept) <= results.MOST_READ:
                kept += text
        scope.output.write(decoder.decode(b"", final=True))
    except (aiohttp.ClientError, HttpProcessingError, TimeoutError, UnicodeError, zlib.error) as error:
        scope.output.write(f"\n[The rest of the answer could not be read. {redact(_described(error))}]\n")
    return kept.removeprefix("\ufeff")


async def _unpacked(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)  # With either one's header.
    async for data in response.content.iter_any():
        if not packed:
            yield data
        # A piece at a time, since a small answer may unpack to gigabytes, and other runs share this thread.
        while packed and (piece := unpacker.decompress(data, 1 << 16)):
            yield piece
            data = unpacker.unconsumed_tail
            await asyncio.sleep(0)


def _as_written(text: str) -> URL:
    """yarl would rewrite escapes such as %3A, and so break a signed URL. Only what must be escaped is."""
    parts, safe = urlsplit(text), "%/:?@!$&'()*+,;=[]|^"
    path, query = (quote(part, safe, errors="surrogateescape") for part in (parts.path, parts.query))
    authority = URL(f"//{parts.netloc}").raw_authority if parts.netloc else ""
    return URL.build(scheme=parts.scheme, authority=authority, path=path, query_string=query, encoded=True)


def _encoded(body: Any) -> tuple[bytes | None, dict[str, str]]:
    if body is None:
        return None, {}
    if isinstance(body, str):
        return body.encode(), {"Content-Type": "text/plain; charset=utf-8"}
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(), {
        "Content-Type": "application/json"
    }


def _proxy(url: URL) -> str | None:
    proxy = _PROXIES.get(url.scheme) or _PROXIES.get("all")
    if not proxy or proxy_bypass_environment(f"{url.raw_host}:{url.port}", _PROXIES):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_same_site(one: URL, other: URL) -> bool:
    """The same server, or its move from http to https."""
    upgraded = (one.scheme, other.scheme) == ("http", "https")
    same_address = (one.raw_host, one.explicit_port) == (other.raw_host, other.explicit_port)
    return one.origin() == other.origin() or (upgraded and same_address)


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, _RequestFailed) else network_errors.described(error)
