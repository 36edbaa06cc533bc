"""How soon the person sees a hold on the card page, and how soon a stop takes effect."""

import json
import os
import subprocess
import time
from collections import defaultdict

from .browser import PAUSE_SECONDS
from .hb import CHROMIUM, SITE, TESTS, Hb
from .results import Results, Samples
from .stage import Stage


def card(stage: Stage, results: Results) -> None:
    hb = Hb(stage)
    link = hb.project / "link"
    hb.env["BROWSER"] = f"ln -sf %s {link}"
    timer = [os.environ["PLAYWRIGHT_PYTHON"], str(TESTS / "clients/card_timer.py"), CHROMIUM]
    shown: Samples = defaultdict(list)
    stops = []
    for _ in range(results.rounds):
        hb.run("browser", "open", f"{SITE}/order.html")
        hb.run("ui")
        words = [*timer, os.readlink(link), str(PAUSE_SECONDS)]
        said = subprocess.check_output(words, cwd=hb.project, env=hb.env)
        for name, values in json.loads(said).items():
            shown[name] += values
        began = time.perf_counter()
        hb.run("op", "stop")
        stops.append((time.perf_counter() - began) * 1000)
    hb.run("daemon", "stop")
    results.add("From a command to its hold on the card page: ms", shown)
    results.target("A hold on the card page", {**shown, "200 ms": [200]}, "200 ms", 1.0)
    results.add("`hb op stop`: ms", {"hb": stops})
    results.target("A stop", {"hb": stops, "1 s": [1000]}, "1 s", 1.0)
