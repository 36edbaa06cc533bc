"""What writes that need no approval cost, and how often reusing a connection loses an outcome."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from . import delay, gateway
from .clients import JSON_BODY, Connection
from .proxies import REVERSE, Proxy, each
from .relaying import cpu_for_each
from .results import Results
from .stage import API, IMPATIENT, Stage

POST = ["-m", "POST", "-T", "application/json", "-d", JSON_BODY]
WRITES = 100_000
WRITES_A_SECOND = 1000


def writes(stage: Stage, results: Results) -> None:
    def measure(proxy: Proxy) -> float:
        return cpu_for_each(proxy, results, 20000, *POST, host=API, path="/api")

    runs = each(stage, results, measure, ["hb", *REVERSE])
    work = "Small POSTs on 64 kept connections: CPU µs a request"
    results.target("Writes: CPU", results.in_turn(work, runs, times=3), "nginx", 1.3)


def count_unknown(stage: Stage, results: Results, origin: str, seconds: float) -> int:
    """Each client has its own pool, and pauses for up to twice the origin's limit."""
    count = round(WRITES_A_SECOND * seconds)

    def write_on(client: Connection) -> list[str]:
        heads = []
        for _ in range(WRITES // count):
            time.sleep(random.uniform(0, 2 * seconds))
            heads.append(client.write())
        return heads

    with gateway.start(stage, count, origin) as proxy, ThreadPoolExecutor(count) as threads:
        logins = (f"c{number}:{gateway.PASSWORD}" for number in range(count))
        clients = [Connection(proxy, API, login=login) for login in logins]
        heads = list(chain.from_iterable(threads.map(write_on, clients)))
    unknown = sum("outcome-unknown" in head for head in heads)
    answered = [head for head in heads if head.startswith("HTTP/1.1 200")]
    results.count("hb", len(heads), len(answered) + unknown)
    reused = sum("Requests-So-Far: 1\r\n" not in f"{head}\r\n" for head in answered)
    away = " and is 20 ms away" if origin == delay.ADDRESS else ""
    work = f"{len(heads):,} writes of {count:,} clients, if nginx waits {seconds:g} s{away}"
    results.add(work, {"on a reused connection": [reused], "unknown": [unknown]})
    return unknown


def closing(stage: Stage, results: Results) -> None:
    for origin, seconds in IMPATIENT.items():
        unknown = count_unknown(stage, results, origin, seconds)
        work = f"Unknown outcomes in {WRITES:,} writes, if nginx waits {seconds:g} s"
        results.target(work, {"hb": [unknown], "1": [1]}, "1", 1.0)
        with delay.relay_to(stage, origin):
            count_unknown(stage, results, delay.ADDRESS, seconds)
