"""How soon a sandbox is gone, however its run ends. Its workload ignores signals."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

from .results import Results
from .sandboxes import IMAGE, has_engine, supervisor
from .stage import Stage

ENDINGS = ["exit", "Ctrl-C", "kill -9", "parent's death"]


def is_left(mark: str, run: str | None) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (process / "cmdline").read_bytes():
                return True
        except OSError:
            continue
    listing = ["docker", "ps", "--all", "--quiet", "--filter", f"label=hb.run={run}"]
    return run is not None and subprocess.check_output(listing) != b""


def end(stage: Stage, image: list[str], ending: str) -> float:
    mark = f"mark-{os.urandom(8).hex()}"
    script = f"trap '' INT HUP; setsid sh -c 'sleep 600; : {mark}' & echo up; read -r line"
    parent = ["sh", "-c", '"$@"; exit', "sh"] if ending == "parent's death" else []
    command = [*parent, *supervisor(stage, *image, "--", "sh", "-c", script)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout and process.stdout.readline() == b"up\n"
        began = time.perf_counter()
        run = max((stage.folder / "state/runs").iterdir(), key=os.path.getmtime).name
        if ending == "exit":
            process.stdin.close()
        else:
            process.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
        while is_left(mark, run if image else None):
            if time.perf_counter() - began > 60:
                raise SystemExit(f"A sandbox was still there a minute after its {ending}.")
            time.sleep(0.01)
        return time.perf_counter() - began


def endings(stage: Stage, results: Results) -> None:
    backends: dict[str, list[str]] = {"bubblewrap": []}
    if has_engine():
        backends["Docker"] = ["--image", IMAGE]
    for backend, image in backends.items():
        runs = {ending: partial(end, stage, image, ending) for ending in ENDINGS}
        results.in_turn(f"Seconds until a sandbox is gone, under {backend}", runs)
