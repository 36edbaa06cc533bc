"""`hb browser` beside Playwright, on the same Chromium."""

import json
import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from .hb import CHROMIUM, SITE, TESTS, Hb
from .results import Results, Samples
from .stage import Stage

SNAPSHOT = "browser_snapshot"

# An agent thinks between its commands. hb takes the pictures for its records then.
PAUSE_SECONDS = 0.3

WORKS = {
    "cold": ("Browser, cold start to first snapshot", "ms", 1.0),
    "snapshot": ("Snapshot of a form", "ms", 1.3),
    "mcp": ("Snapshot of a form over MCP", "ms", 1.0),
    "table": ("Snapshot of 500 rows", "ms", 1.0),
    "click": ("Click", "ms", 0.7),
    "bytes": ("Size of those 500 rows", "bytes", 0.5),
}


def timed(times: int, work: Callable[[], object]) -> list[float]:
    samples = []
    for _ in range(times):
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        work()
        samples.append((time.perf_counter() - began) * 1000)
    return samples


class TimedHb(Hb):
    def timed(self, times: int, *words: str) -> list[float]:
        return timed(times, lambda: self.run("browser", *words))

    def snapshots_over_mcp(self, times: int) -> list[float]:
        """A client that stays, as Playwright's does."""
        pipe, env = subprocess.PIPE, {**self.env, "HB_RUN": "default"}
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        with subprocess.Popen(
            ["hb", "mcp", "--browser"], stdin=pipe, stdout=pipe, cwd=self.project, env=env
        ) as server:

            def say(**message: object) -> bytes:
                assert server.stdin and server.stdout
                server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
                server.stdin.flush()
                return server.stdout.readline() if "id" in message else b""

            def snapshot() -> None:
                assert b"[ref=" in say(id=2, method="tools/call", params={"name": SNAPSHOT})

            say(id=1, method="initialize", params=hello)
            say(method="notifications/initialized")
            return timed(times, snapshot)

    def measure(self) -> Samples:
        began = time.perf_counter()
        self.run("browser", "open", f"{SITE}/order.html")
        snapshot = self.run("browser", "snapshot")
        figures = {"cold": [(time.perf_counter() - began) * 1000]}
        figures["snapshot"] = self.timed(9, "snapshot")
        figures["mcp"] = self.snapshots_over_mcp(9)
        figures["click"] = self.timed(9, "click", re.findall(r"clicks. \[ref=(\w+)", snapshot)[0])
        assert "click 9," in self.run("browser", "snapshot")
        self.run("browser", "open", f"{SITE}/table.html")
        figures["table"] = self.timed(3, "snapshot")
        table = self.run("browser", "snapshot")
        assert "Teapot no. 500" in table
        self.run("daemon", "stop")
        return {**figures, "bytes": [len(table.encode())]}


def playwright() -> Samples:
    peer = [os.environ["PLAYWRIGHT_PYTHON"], str(TESTS / "clients/playwright_peer.py")]
    said = subprocess.check_output([*peer, CHROMIUM, SITE, str(PAUSE_SECONDS)])
    figures: Samples = json.loads(said)
    return {**figures, "mcp": figures["snapshot"]}


def write_table(path: Path, count: int) -> None:
    row = "<tr><td>{0}<td>Teapot no. {0}<td>{0}.50<td>in stock<td><button>Add</button>"
    rows = "".join(row.format(number) for number in range(1, count + 1))
    path.write_text(f"<!doctype html><table><tr><th>No.{rows}")


def browser(stage: Stage, results: Results) -> None:
    write_table(stage.folder / "site/table.html", 500)
    contenders: list[tuple[str, Callable[[], Samples]]]
    contenders = [("hb", TimedHb(stage).measure), ("Playwright", playwright)]
    samples: dict[str, Samples] = {work: defaultdict(list) for work in WORKS}
    for turn in range(results.rounds):
        for name, measure in contenders[:: 1 if turn % 2 else -1]:
            time.sleep(1)
            for work, values in measure().items():
                samples[work][name].append(median(values))
    for work, (title, unit, bound) in WORKS.items():
        results.add(f"{title}: {unit}", samples[work])
        results.target(title, samples[work], "Playwright", bound)
