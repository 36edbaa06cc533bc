"""An API as it really is: found in DNS, 20 ms away, and with a key that the proxy adds."""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from .clients import Connection
from .delay import ADDRESS, relay_to, running
from .proxies import Proxy
from .relaying import cpu_for_each
from .results import Results, Samples
from .stage import API, Stage
from .writes import POST

SECRET = f'\n[[secret]]\nsite = "{API}"\nheader = "Authorization"\nfile = "key"\n'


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
    with running(stage, 53, *dns.split()), relay_to(stage, "127.0.0.1"):
        runs = {name: partial(measure, name) for name in ["hb", "nginx", "HAProxy"]}
        results.in_turn("Small POSTs with DNS, a secret and 20 ms of latency: CPU µs each", runs)
    results.add("The same, one after another: ms each", waits)
