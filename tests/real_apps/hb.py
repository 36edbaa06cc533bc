"""The `hb` command line, in a project whose policy only lists one site as `read_only`."""

import json
import os
import pty
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .failure import Failure, require

Json = dict[str, Any]


class Project:
    def __init__(self, folder: Path, home: Path, site: str) -> None:
        self.folder = folder
        folder.mkdir()
        # Naming `localhost` with a port also opens that one loopback port.
        (folder / "hb-policy.toml").write_text(f'read_only = ["{site}"]\n')
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "HB_RUN"},
            "HB_HOME": str(home),
            # So the saved login stays out of the keyring of whoever runs this.
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }
        self.agree("policy", "trust")

    def agree(self, *words: str) -> None:
        """Runs a command at a terminal, and answers yes."""
        ours, theirs = pty.openpty()
        command = ["setsid", "--wait", "--ctty", "hb", *words]
        with subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=self.folder, env=self.env
        ) as process:
            os.close(theirs)
            screen = b""
            try:
                while b"[y/n]" not in screen:
                    screen += os.read(ours, 4096)
            except OSError as error:
                raise Failure(f"hb {' '.join(words)} asked nothing: {screen!r}") from error
            os.write(ours, b"y\n")
        os.close(ours)
        require(process.returncode == 0, f"hb {' '.join(words)} failed")

    def hb(self, *words: str, meanwhile: Callable[[], object] = lambda: None) -> Json:
        """Runs a command with `--json`, and calls `meanwhile` each second until it ends."""
        with subprocess.Popen(
            ["hb", "--json", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            cwd=self.folder,
            env=self.env,
        ) as process:
            try:
                while True:
                    try:
                        reply: Json = json.loads(process.communicate(timeout=1)[0])
                        return reply
                    except subprocess.TimeoutExpired:
                        meanwhile()
            finally:
                process.kill()

    def holds(self) -> list[Json]:
        return list(self.hb("op", "holds")["holds"])

    def card_page_link(self) -> str:
        """A link that signs one browser in to the card page."""
        link = self.folder / "link"
        env = {**self.env, "BROWSER": f"ln -sf %s {link}"}
        subprocess.run(["hb", "ui"], cwd=self.folder, env=env, check=True, capture_output=True)
        return os.readlink(link)
