"""Stamps requests and commands as they arrive, so that neither has to start a program to read the clock.

A request names its job in its path, and is answered after SECONDS. A command writes its name to PIPE.
"""

import asyncio
import os
import resource
import sys

from stamping import stamp

ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Request(asyncio.Protocol):
    def __init__(self, seconds):
        self._seconds, self._head = seconds, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._head += data
        if self._head.endswith(b"\r\n\r\n"):
            stamp(self._head.split()[1].decode().removeprefix("/"))
            asyncio.get_running_loop().call_later(self._seconds, self._answer)

    def _answer(self):
        self._transport.write(ANSWER)
        self._transport.close()


async def stamp_commands(pipe):
    lines = asyncio.StreamReader()
    # Open for writing too, so that the pipe does not end each time a command closes it.
    file = os.fdopen(os.open(pipe, os.O_RDWR), "rb", buffering=0)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), file)
    async for line in lines:
        stamp(line.decode().strip())


async def main(pipe, seconds):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Request(seconds), "127.0.0.1", 0, backlog=4096)
    print(f"listening on {server.sockets[0].getsockname()[1]}", flush=True)
    await stamp_commands(pipe)


asyncio.run(main(sys.argv[1], float(sys.argv[2])))
