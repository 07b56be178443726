"""A TCP proxy on loopback, to cut one client off from a server that the others still reach."""

import asyncio
import threading
from contextlib import ExitStack, suppress
from functools import partialmethod
from urllib.parse import urlsplit
from weakref import WeakSet

from tests.support.ports import free_port


class Proxy:
    """`with Proxy(postgres.port) as proxy:` and hand the client `proxy.url_for(database_url)`."""

    def __init__(self, target_port):
        self.port = free_port()
        self._target_port = target_port
        self._listener = None
        self._links, self._writers, self._silenced = set(), WeakSet(), WeakSet()
        self._flowing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self.restore()

    def url_for(self, url):
        parts = urlsplit(url)
        return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{self.port}").geturl()

    def cut(self):
        """Drop every connection and refuse new ones."""
        self._run(self._cut())

    def blackhole(self):
        """Keep connections open, and accept new ones, but pass nothing on until `restore`."""
        self._run(self._listen(flowing=False))

    def silence_open_connections(self):
        """They stay open and never pass anything on again, as when a firewall forgets them. New ones work."""
        self._silenced.update(self._writers)

    def restore(self):
        self._run(self._listen(flowing=True))

    def close(self):
        if not self._loop.is_closed():
            self.cut()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, *, flowing):
        if flowing:
            self._flowing.set()
        else:
            self._flowing.clear()
        self._listener = self._listener or await asyncio.start_server(self._link, "127.0.0.1", self.port)

    async def _cut(self):
        if self._listener:
            self._listener.close()
            self._listener = None
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    async def _link(self, from_client, to_client):
        link, to_server = asyncio.current_task(), None
        self._links.add(link)
        with suppress(OSError, asyncio.CancelledError):
            if self._listener:  # Else it was accepted in the instant of a cut.
                await self._flowing.wait()
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
                await asyncio.gather(self._pump(from_client, to_server), self._pump(from_server, to_client))
        for writer in filter(None, (to_client, to_server)):
            writer.transport.abort()
        self._links.discard(link)

    async def _pump(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(b"" if writer in self._silenced else data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()


class Proxies(ExitStack):
    """One proxy for each host of a URL such as postgres://host:1,host:2/name. They fail together."""

    def __init__(self, url):
        super().__init__()
        parts = urlsplit(url)
        credentials, at, addresses = parts.netloc.rpartition("@")
        ports = [int(address.rpartition(":")[2]) for address in addresses.split(",")]
        self._each = [self.enter_context(Proxy(port)) for port in ports]
        addresses = ",".join(f"127.0.0.1:{proxy.port}" for proxy in self._each)
        self.url = parts._replace(netloc=f"{credentials}{at}{addresses}").geturl()

    def _on_each(self, action):
        for proxy in self._each:
            action(proxy)

    cut = partialmethod(_on_each, Proxy.cut)
    blackhole = partialmethod(_on_each, Proxy.blackhole)
    silence_open_connections = partialmethod(_on_each, Proxy.silence_open_connections)
    restore = partialmethod(_on_each, Proxy.restore)
