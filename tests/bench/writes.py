"""What writes that need no approval cost, and how often reusing a connection loses an outcome."""

import heapq
import random
import time

from . import gateway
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


def closing(stage: Stage, results: Results) -> None:
    """Each client has its own pool, and pauses for up to twice the origin's limit."""
    for origin, seconds in IMPATIENT.items():
        count, unknown = round(WRITES_A_SECOND * seconds), 0
        with gateway.start(stage, count, origin) as proxy:
            logins = (f"c{number}:{gateway.PASSWORD}" for number in range(count))
            clients = [Connection(proxy, API, login=login) for login in logins]
            start = time.monotonic()
            due = sorted((start + random.uniform(0, seconds), number) for number in range(count))
            for _ in range(WRITES):
                moment, number = due[0]
                time.sleep(max(0, moment - time.monotonic()))
                head = clients[number].write()
                unknown += "outcome-unknown" in head
                results.count("hb", 1, head.startswith("HTTP/1.1 200") or "outcome-unknown" in head)
                heapq.heapreplace(due, (time.monotonic() + random.uniform(0, 2 * seconds), number))
        work = f"Unknown outcomes in {WRITES:,} writes, if nginx waits {seconds:g} s"
        results.target(work, {"hb": [unknown], "1": [1]}, "1", 1.0)
