"""Starts a run, relays its stdio, and answers its holds: embed.py [OPTIONS] -- COMMAND..."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, Any


def decide(hold: dict[str, Any]) -> bool:
    """A real program would ask its user here."""
    return bool(hold["method"] == "POST" and hold["preview"] == "item=42")


def answer_holds(path: str) -> None:
    control = socket.socket(socket.AF_UNIX)
    # The socket is there a moment after the start. Holds that came before are sent on connecting.
    while control.connect_ex(path) != 0:
        time.sleep(0.01)
    for number, line in enumerate(control.makefile("rb")):
        message = json.loads(line)
        if message.get("method") == "hold":
            hold = message["params"]
            allow = decide(hold)
            print("allowing" if allow else "denying", hold["method"], hold["url"], file=sys.stderr)
            params = {"id": hold["id"], "allow": allow}
            answer = {"jsonrpc": "2.0", "id": number, "method": "answer", "params": params}
            control.sendall(json.dumps(answer).encode() + b"\n")


def relay(source: int, target: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), target:
        while chunk := os.read(source, 65536):
            target.write(chunk)
            target.flush()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "control.sock")
        command = ["hb-supervisor", "run", "--control", path, *sys.argv[1:]]
        run = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert run.stdin and run.stdout
        threading.Thread(target=answer_holds, args=(path,), daemon=True).start()
        threading.Thread(target=relay, args=(sys.stdin.fileno(), run.stdin), daemon=True).start()
        relay(run.stdout.fileno(), sys.stdout.buffer)
        run.stdout.close()
        return run.wait()


if __name__ == "__main__":
    sys.exit(main())
