"""Whether time and memory grow in line with the work."""

import json
import resource
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from .clients import Connection, hey, open_and_read
from .proxies import Proxy, each
from .results import Results, Samples
from .stage import HOSTS, HTTP2_HOSTS, Stage

SOAK_MINUTES = 5


def hosts(stage: Stage, results: Results) -> None:
    def measure(count: int, proxy: Proxy) -> float:
        open_and_read(proxy, results, ["localhost"])
        before = proxy.cpu_seconds()
        for host in HOSTS[:count]:
            open_and_read(proxy, results, [host])
        return (proxy.cpu_seconds() - before) / count * 1e6

    for count in [100, 1000]:
        runs = each(stage, results, partial(measure, count), ["hb", "Squid"], hosts=count)
        results.in_turn(f"First request to each of {count:,} hosts: CPU µs a host", runs)


def cores(stage: Stage, results: Results) -> None:
    cpu: Samples = defaultdict(list)

    def measure(name: str, count: int) -> float:
        with Proxy(stage, "hb", cores=stage.cores[:count]) as proxy:
            hey(proxy, results, 128)
            began, before = time.perf_counter(), proxy.cpu_seconds()
            sent = hey(proxy, results, 40000)
            cpu[name].append((proxy.cpu_seconds() - before) / sent * 1e6)
            return sent / (time.perf_counter() - began)

    runs = {name: partial(measure, name, n) for name, n in [("one core", 1), ("two cores", 2)]}
    results.in_turn("hb on kept connections: requests a second", runs)
    results.add("The same: CPU µs a request", cpu)


def growth(
    stage: Stage, results: Results, work: str, usual: int, load: Callable[[Proxy, int], object]
) -> None:
    """The cost of each of `usual` things, and of each of ten times as many. `load` keeps them."""
    cpu: Samples = {}
    memory: Samples = {}
    for count in [usual, usual * 10]:
        with Proxy(stage, "hb", "--control", stage.path("control.sock")) as proxy:
            open_and_read(proxy, results, ["localhost"])
            seconds, mib = proxy.cpu_seconds(), proxy.mib()
            kept = load(proxy, count)
            cpu[f"at {count:,}:"] = [(proxy.cpu_seconds() - seconds) / count * 1e6]
            memory[f"at {count:,}:"] = [(proxy.mib() - mib) / count * 1024]
            del kept
    results.add(f"{work}: CPU µs each", cpu)
    results.add(f"{work}: KiB each", memory)


def crowd(stage: Stage, results: Results) -> None:
    def load(proxy: Proxy, count: int) -> object:
        return open_and_read(proxy, results, ["localhost"] * count)

    # Each connection takes a descriptor, and the proxy needs a few more.
    usual = min(2000, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 100) // 10)
    growth(stage, results, "Open connections to hb", usual, load)


def holds(stage: Stage, results: Results) -> None:
    def load(proxy: Proxy, count: int) -> object:
        control = socket.socket(socket.AF_UNIX)
        control.settimeout(60)
        control.connect(stage.path("control.sock"))
        events, connections = map(json.loads, control.makefile("rb")), []
        next(events)
        for number in range(count):
            connections.append(Connection(proxy))
            connections[-1].send("POST", f"/order/{number}", f"item={number}&note={'x' * 1000}")
            results.count("hb", 1, next(events)["method"] == "hold")
        return control, connections

    growth(stage, results, "Pending holds, with their connections", 100, load)


def soak(stage: Stage, results: Results) -> None:
    memory: Samples = {}
    with Proxy(stage, "hb") as proxy:
        for minute in range(1, SOAK_MINUTES + 1):
            while time.perf_counter() - proxy.started < 60 * minute:
                hey(proxy, results, 20000)
                hey(proxy, results, 1000, "-disable-keepalive")
                hey(proxy, results, 10000, "-h2", host=HTTP2_HOSTS[0])
            memory[f"minute {minute}:"] = [proxy.mib()]
    results.add("hb under steady mixed load: MiB", memory)
