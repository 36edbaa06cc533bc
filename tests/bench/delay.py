"""A relay that puts an origin 20 ms away."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from .stage import Stage, await_port, pinned

ADDRESS = "127.0.0.14"
ONE_WAY_SECONDS = 0.01


class Delayed(asyncio.Protocol):
    """One end of a relayed connection. Not every kernel can delay packets itself."""

    def __init__(self, other: "Delayed | None" = None) -> None:
        self.other = other
        self.arrivals: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        self.task = asyncio.create_task(self.pass_on())

    def data_received(self, data: bytes) -> None:
        self.arrivals.put_nowait((time.monotonic() + ONE_WAY_SECONDS, data))

    def connection_lost(self, _: Exception | None) -> None:
        self.data_received(b"")

    async def pass_on(self) -> None:
        if self.other is None:
            # The round trip of TCP's handshake comes before the first byte's own way.
            await asyncio.sleep(3 * ONE_WAY_SECONDS)
            connect = asyncio.get_running_loop().create_connection
            _, self.other = await connect(partial(Delayed, self), sys.argv[1], 443)
        while (arrival := await self.arrivals.get())[1]:
            await asyncio.sleep(arrival[0] - time.monotonic())
            self.other.transport.write(arrival[1])
        self.other.transport.close()


async def relay() -> None:
    server = await asyncio.get_running_loop().create_server(Delayed, ADDRESS, 443, backlog=4096)
    await server.serve_forever()


@contextmanager
def running(stage: Stage, port: int, *command: str) -> Iterator[None]:
    with subprocess.Popen(pinned(stage.load_cores, *command)) as process:
        await_port(port, process, ADDRESS)
        try:
            yield
        finally:
            process.kill()


def relay_to(stage: Stage, origin: str) -> AbstractContextManager[None]:
    return running(stage, 443, sys.executable, "-Bm", __name__, origin)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(relay())
