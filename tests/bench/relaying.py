"""What relaying costs hb and its peers."""

import time
from collections import defaultdict
from math import isnan, nan

from .clients import curl_words, hey, open_and_read, transfer
from .proxies import Proxy, each
from .results import Results, Samples
from .stage import HTTP2_HOSTS, Stage, pinned


def cpu_for_each(
    proxy: Proxy, results: Results, count: int, *flags: str, host: str = "localhost",
    path: str = "/small",
) -> float:
    """Microseconds a request, once it has warmed up. mitmdump gets fewer, being far slower."""
    hey(proxy, results, 128, *flags, host=host, path=path)
    before = proxy.cpu_seconds()
    count //= 20 if proxy.name == "mitmdump" else 1
    sent = hey(proxy, results, count, *flags, host=host, path=path)
    return (proxy.cpu_seconds() - before) / sent * 1e6


def kept(stage: Stage, results: Results) -> None:
    runs = each(stage, results, lambda proxy: cpu_for_each(proxy, results, 20000))
    samples = results.in_turn("1 KiB on 64 kept connections: CPU µs a request", runs, times=3)
    results.target("Kept connections: CPU", samples, "nginx", 0.9)
    results.target("Kept connections: CPU", samples, "Squid", 0.5)


def new(stage: Stage, results: Results) -> None:
    flag = "-disable-keepalive"
    runs = each(stage, results, lambda proxy: cpu_for_each(proxy, results, 2560, flag))
    samples = results.in_turn("1 KiB on a new connection each: CPU µs a request", runs)
    results.target("New connections: CPU", samples, "nginx", 0.6)


def http2(stage: Stage, results: Results) -> None:
    def measure(proxy: Proxy) -> float:
        return cpu_for_each(proxy, results, 30000, "-h2")

    runs = each(stage, results, measure, ["hb", "nginx"])
    results.in_turn("1 KiB for 64 clients on HTTP/2, to an HTTP/1.1 origin: CPU µs a request", runs)

    def throughout(proxy: Proxy) -> float:
        return cpu_for_each(proxy, results, 30000, "-h2", host=HTTP2_HOSTS[0])

    runs = each(stage, results, throughout, ["hb"])
    results.in_turn("The same, to an HTTP/2 origin", runs)


def move(stage: Stage, results: Results, work: str, path: str, *flags: str) -> list[Samples]:
    """The CPU and the peak memory that it takes to move a GiB."""
    peaks: Samples = defaultdict(list)

    def measure(proxy: Proxy) -> float:
        command = curl_words(proxy.url(path), *flags, *proxy.option("--proxy"))
        before = proxy.cpu_seconds()
        seconds = transfer(proxy.name, results, pinned(stage.load_cores, *command))
        peaks[proxy.name].append(nan if isnan(seconds) else proxy.mib("VmHWM"))
        return proxy.cpu_seconds() - before

    cpu = results.in_turn(f"1 GiB {work}: CPU s", each(stage, results, measure))
    results.add(f"1 GiB {work}: peak MiB", peaks)
    return [cpu, peaks]


def download(stage: Stage, results: Results) -> None:
    cpu, peaks = move(stage, results, "download", "/large")
    results.target("Download: CPU", cpu, "nginx", 0.55)
    results.target("Download: peak memory", {**peaks, "30 MiB": [30]}, "30 MiB", 1.0)


def upload(stage: Stage, results: Results) -> None:
    move(stage, results, "upload", "/upload", "--upload-file", stage.path("site/large"))


def idle(stage: Stage, results: Results) -> None:
    def measure(proxy: Proxy) -> float:
        connections = open_and_read(proxy, results, ["localhost"] * 2000)
        mib = proxy.mib()
        del connections
        return mib

    runs = each(stage, results, measure, ["hb", "nginx", "Squid"])
    samples = results.in_turn("2,000 idle connections: MiB", runs)
    results.target("Idle connections: memory", samples, "nginx", 1.25)


def start(stage: Stage, results: Results) -> None:
    def measure(proxy: Proxy) -> float:
        open_and_read(proxy, results, ["localhost"])
        return (time.perf_counter() - proxy.started) * 1000

    runs = each(stage, results, measure)
    # The first start makes a CA, which the later ones find.
    for run in runs.values():
        run()
    samples = results.in_turn("Start to first reply: ms", runs, times=2)
    results.target("Start to first reply", samples, "nginx", 1.0)
