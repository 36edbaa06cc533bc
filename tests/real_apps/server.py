"""Seeds an application's data once, and serves a fresh copy of it on loopback."""

import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import ClassVar

from .failure import Failure, require
from .relay import Relay

SEEDS = Path(__file__).with_name("seeds")
USER = "tester"
PASSWORD = "teapot-Teapot-1"
START_SECONDS = 180


class Server(ABC):
    """One application. Its clients reach it through a relay that records their writes."""

    # The files of `seeds/` that `seed` reads. The cached data is made again if one changes.
    seed_files: ClassVar[list[str]] = []

    def __init__(self, programs: Path, scratch: Path) -> None:
        self.programs = programs
        self.folder = scratch / "data"
        self.log = scratch / "server.log"
        self.port = free_port()
        self.relay = Relay(self.port)
        self.site = f"localhost:{self.relay.port}"
        self.url = f"http://{self.site}"

    def seed(self, folder: Path) -> None:
        """Makes the data that is slow to make. It is cached, and copied for each start."""

    def configure(self) -> None:
        """Prepares `self.folder` before each start."""

    @abstractmethod
    def command(self) -> list[str]:
        """The command that serves `self.folder` on `self.port`."""

    def after_start(self) -> None:
        """Adds the data that needs a running server."""

    def environment(self, folder: Path) -> dict[str, str]:
        return {
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "APP_USER": USER,
            "APP_PASSWORD": PASSWORD,
        }

    def run(self, folder: Path, *command: str) -> None:
        done = subprocess.run(
            command, cwd=folder, env=self.environment(folder), capture_output=True, text=True
        )
        if done.returncode != 0:
            raise Failure(f"{command[:3]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")

    def post(self, path: str, authorization: str, fields: object) -> None:
        """Calls the application's own API, past both hb and the relay."""
        headers = {"Authorization": authorization, "Content-Type": "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST", path, json.dumps(fields), headers)
            response = connection.getresponse()
            require(response.status < 300, f"POST {path} failed: {response.read()!r}")

    def query(self, database: str, sql: str) -> list[str]:
        """The first column of a query on one of the application's SQLite files."""
        address = f"{(self.folder / database).as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=30)) as connection:
            return [str(row[0]) for row in connection.execute(sql)]

    def seeded(self) -> Path:
        sources = b"".join((SEEDS / name).read_bytes() for name in self.seed_files)
        seed = self.programs.parent / f"seed-{hashlib.sha256(sources).hexdigest()[:12]}"
        with open(seed.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (seed / "whole").exists():
                shutil.rmtree(seed, ignore_errors=True)
                seed.mkdir()
                self.seed(seed)
                (seed / "whole").touch()
        return seed

    @contextmanager
    def running(self) -> Iterator[None]:
        shutil.copytree(self.seeded(), self.folder)
        self.configure()
        with open(self.log, "w") as log:
            process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env=self.environment(self.folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self.await_port(process)
            self.after_start()
            with self.relay.running():
                yield
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def await_port(self, process: "subprocess.Popen[bytes]") -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.2)
        raise Failure(f"The server did not start:\n{self.log.read_text()[-2000:]}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
