"""Starts hb or a peer, pinned and with its log on, and reads what it has used."""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .results import Results
from .stage import Stage, await_port, free_port, pinned

ALL = ["hb", "nginx", "Squid", "mitmdump"]


class Proxy:
    """nginx stands in for the origin. The others are asked to CONNECT to it."""

    def __init__(
        self, stage: Stage, name: str, *flags: str, hosts: int = 0, cores: list[int] | None = None,
        connections: int = 4096,
    ) -> None:
        self.stage, self.name, self.port = stage, name, free_port()
        self.is_reverse = name == "nginx"
        if name == "hb":
            command = ["hb-proxy", "serve", "--listen", f"127.0.0.1:{self.port}"]
            command += [*stage.hb_flags(hosts), "--audit-keep", "1", *flags]
        elif name == "nginx":
            config = stage.fill("nginx.conf", PORT=self.port, CONNECTIONS=connections)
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
        return f"https://{host}:{self.port}{path}" if self.is_reverse else f"https://{host}{path}"

    def option(self, flag: str) -> list[str]:
        """What sends a client through it, given that client's flag for a proxy."""
        return [] if self.is_reverse else [flag, f"http://127.0.0.1:{self.port}"]

    def cpu_seconds(self) -> float:
        # This is the id that `clock_getcpuclockid` gives for a process.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.family())

    def mib(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def family(self) -> list[int]:
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def each(
    stage: Stage, results: Results, measure: Callable[[Proxy], float], names: list[str] = ALL,
    hosts: int = 0,
) -> dict[str, Callable[[], float]]:
    """For each contender, a run that measures a new process of it."""

    def run(name: str) -> float:
        with Proxy(stage, name, hosts=hosts) as proxy:
            return measure(proxy)

    return {name: partial(run, name) for name in names if name in (results.only or names)}
