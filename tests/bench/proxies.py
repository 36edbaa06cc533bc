"""Starts hb or a peer, pinned and with its log on, and reads what it has used."""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial

from .processes import cpu_seconds, family, mib
from .results import Results
from .stage import Stage, await_port, free_port, pinned

REVERSE = ["nginx", "tuned nginx", "HAProxy"]
ALL = ["hb", *REVERSE, "Squid", "mitmdump"]

TUNED_BUFFERS = """proxy_buffer_size 256k; proxy_buffers 4 256k; proxy_busy_buffers_size 512k;
    ssl_buffer_size 256k; client_body_buffer_size 256k; ssl_session_tickets off;"""


class Proxy:
    """A reverse proxy stands in for the origin. The others are asked to CONNECT to it."""

    def __init__(
        self, stage: Stage, name: str, *flags: str, hosts: int = 0, cores: list[int] | None = None,
        connections: int = 4096, origin: str = "127.0.0.1", policy: str = "",
    ) -> None:
        self.stage, self.name, self.port = stage, name, free_port()
        self.is_reverse = name in REVERSE
        values = {"PORT": str(self.port), "CONNECTIONS": str(connections), "ORIGIN": origin}
        if name == "hb":
            command = ["hb-proxy", "serve", "--listen", f"127.0.0.1:{self.port}"]
            command += [*stage.hb_flags(hosts, origin, policy), "--audit-keep", "1", *flags]
        elif name == "HAProxy":
            command = ["haproxy", "-db", "-f", stage.fill("haproxy.cfg", **values)]
        elif self.is_reverse:
            buffers = TUNED_BUFFERS if name == "tuned nginx" else ""
            config = stage.fill("nginx.conf", BUFFERS=buffers, **values)
            command = ["nginx", "-e", "stderr", "-c", config]
        elif name == "Squid":
            config = stage.fill("squid.conf", PORT=self.port)
            command = ["squid", "-N", "-n", f"bench{os.getpid()}", "-f", config]
        else:
            command = ["mitmdump", "--listen-host", "127.0.0.1", "-p", str(self.port)]
            trust = f"ssl_verify_upstream_trusted_ca={stage.path('ca.pem')}"
            for setting in [f"confdir={stage.folder}", "stream_large_bodies=1", trust]:
                command += ["--set", setting]
        self.command = pinned(cores or stage.proxy_cores, *command)

    def __enter__(self) -> "Proxy":
        with open(self.stage.path("proxy.out"), "wb") as log:
            self.started = time.perf_counter()
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        await_port(self.port, self.process)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def url(self, path: str, host: str = "localhost") -> str:
        return f"https://{f'localhost:{self.port}' if self.is_reverse else host}{path}"

    def option(self, flag: str) -> list[str]:
        """What sends a client through it, given that client's flag for a proxy."""
        return [] if self.is_reverse else [flag, f"http://127.0.0.1:{self.port}"]

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, family(self.process.pid)))

    def mib(self, field: str = "VmRSS") -> float:
        return mib(self.process.pid, field)


def each(
    stage: Stage, results: Results, measure: Callable[[Proxy], float], names: list[str] = ALL,
    hosts: int = 0,
) -> dict[str, Callable[[], float]]:
    """For each contender, a run that measures a new process of it."""

    def run(name: str) -> float:
        with Proxy(stage, name, hosts=hosts) as proxy:
            return measure(proxy)

    return {name: partial(run, name) for name in names if name in (results.only or names)}
