"""An API as it really is: found in DNS, 20 ms away, and with a key that the proxy adds."""

import asyncio
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

from .clients import Connection
from .proxies import Proxy
from .relaying import cpu_for_each
from .results import Results, Samples
from .stage import API, Stage, await_port, pinned
from .writes import POST

ADDRESS = "127.0.0.14"
ONE_WAY_SECONDS = 0.01
SECRET = f'\n[[secret]]\nsite = "{API}"\nheader = "Authorization"\nfile = "key"\n'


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
            _, self.other = await connect(partial(Delayed, self), "127.0.0.1", 443)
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


def distant(stage: Stage, results: Results) -> None:
    policy, key = Path(stage.path("with-secret.toml")), Path(stage.path("key"))
    policy.write_text(Path(stage.policy).read_text() + SECRET)
    key.write_text("Bearer 0123456789abcdef0123456789abcdef")
    key.chmod(0o600)
    waits: Samples = defaultdict(list)

    def measure(name: str) -> float:
        origin, flags = ("", [f"--dns={ADDRESS}:53"]) if name == "hb" else (ADDRESS, [])
        with Proxy(stage, name, *flags, origin=origin, policy=str(policy)) as proxy:
            connection, times = Connection(proxy, API), []
            for _ in range(20):
                began = time.perf_counter()
                results.count(name, 1, connection.write().startswith("HTTP/1.1 200"))
                times.append((time.perf_counter() - began) * 1000)
            waits[name].append(median(times))
            return cpu_for_each(proxy, results, 6400, *POST, host=API, path="/api")

    dns = f"""dnsmasq --keep-in-foreground --conf-file= --pid-file= --no-resolv --no-hosts
        --listen-address={ADDRESS} --bind-interfaces --local=/test/
        --host-record={API},{ADDRESS},5"""
    with running(stage, 53, *dns.split()), running(stage, 443, sys.executable, "-Bm", __name__):
        runs = {name: partial(measure, name) for name in ["hb", "nginx", "HAProxy"]}
        results.in_turn("Small POSTs with DNS, a secret and 20 ms of latency: CPU µs each", runs)
    results.add("The same, one after another: ms each", waits)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(relay())
