"""What it costs to tell many clients apart, and what one client's flood costs another."""

import shutil
import subprocess
import time
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from .clients import Connection
from .proxies import Proxy
from .results import Results, Samples
from .stage import HOSTS, Stage, pinned

CONNECTIONS = 1000
AT_ONCE = 50
PASSWORD = "0123456789abcdef"


def start(stage: Stage, count: int, origin: str = "127.0.0.1", hosts: int = 0) -> Proxy:
    """A gateway with this many clients, each with a policy of its own."""
    folder = Path(stage.path(f"policies-{count}"))
    folder.mkdir(exist_ok=True)
    for number in range(count):
        shutil.copy(stage.policy, folder / f"c{number}.toml")
    logins = Path(stage.path("logins"))
    logins.write_text("".join(f"c{number}:{PASSWORD}\n" for number in range(count)))
    shutil.rmtree(stage.path("state/own-policies"), ignore_errors=True)
    flags = ["--client-auth", str(logins), "--policies", str(folder)]
    return Proxy(stage, "hb", *flags, origin=origin, hosts=hosts)


def read_on_each(results: Results, connections: list[Connection], passes: int) -> int:
    for first in list(range(0, len(connections), AT_ONCE)) * passes:
        batch = connections[first:first + AT_ONCE]
        for connection in batch:
            connection.send("GET", "/small")
        results.count("hb", len(batch), sum(connection.receive_small() for connection in batch))
    return passes * len(connections)


def clients(stage: Stage, results: Results) -> None:
    def measure(count: int, hosts: list[str]) -> float:
        with start(stage, count, hosts=len(hosts)) as proxy:
            logins = (f"c{number % count}:{PASSWORD}" for number in range(CONNECTIONS))
            connections = [
                Connection(proxy, host, login=login) for login, host in zip(logins, cycle(hosts))
            ]
            read_on_each(results, connections, 2)
            before = proxy.cpu_seconds()
            sent = read_on_each(results, connections, 30)
            return (proxy.cpu_seconds() - before) / sent * 1e6

    def compare(sites: str, hosts: list[str]) -> Samples:
        counts = {"hb": CONNECTIONS, "one client": 1}
        runs = {name: partial(measure, count, hosts) for name, count in counts.items()}
        work = f"1 KiB on 1,000 kept connections, each of another client, {sites}: CPU µs a request"
        return results.in_turn(work, runs, times=2)

    # Here one client needs as many connections to the origin as a thousand do.
    results.target("1,000 clients: CPU", compare("to a site each", HOSTS), "one client", 1.1)
    # Here it gets by with 50.
    compare("to one site", HOSTS[:1])


def flood(stage: Stage, results: Results) -> None:
    def measure(is_flooded: bool) -> float:
        with start(stage, 2) as proxy:
            through = f"http://c0:{PASSWORD}@127.0.0.1:{proxy.port}"
            hey = ["hey", "-z", "60s", "-c", "500", "-host", "localhost", "-x", through]
            load = [*hey, proxy.url("/small")] if is_flooded else ["sleep", "60"]
            with subprocess.Popen(pinned(stage.load_cores, *load)) as process:
                time.sleep(2)
                connection, times = Connection(proxy, login=f"c1:{PASSWORD}"), []
                for _ in range(100):
                    began = time.perf_counter()
                    results.count("hb", 1, connection.read_small())
                    times.append(time.perf_counter() - began)
                process.kill()
            return median(times) * 1e3

    runs = {"alone": partial(measure, False), "beside the flood": partial(measure, True)}
    results.in_turn("A read, while another client floods on 500 connections: ms", runs)
