"""A project of the benchmark's own, in which `hb` may read the origin."""

import os
import pty
import shutil
import subprocess
import tempfile
from pathlib import Path

from .stage import Stage

TESTS = Path(__file__).parents[1]
CHROMIUM = "/usr/lib/chromium/chromium-headless-shell"
SITE = "https://localhost"


class Hb:
    def __init__(self, stage: Stage) -> None:
        for name in ["order.html", "store.js"]:
            shutil.copy(TESTS / "src/shop/store" / name, stage.folder / "site")
        self.project = Path(tempfile.mkdtemp(dir=stage.folder))
        (self.project / "home").mkdir()
        (self.project / "hb-policy.toml").write_text('read_only = ["localhost:443"]')
        settings = f'backend = "bubblewrap"\nupstream_ca = "{stage.path("ca.pem")}"'
        (self.project / "home/settings.toml").write_text(settings)
        self.env = {**os.environ, "HB_HOME": str(self.project / "home")}
        self.say_yes("policy", "trust")
        self.say_yes("op", "consent", "browse")
        self.run("daemon", "stop")

    def say_yes(self, *words: str) -> None:
        ours, theirs = pty.openpty()
        command = ["setsid", "--ctty", "hb", *words]
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, cwd=self.project, env=self.env):
            os.close(theirs)
            screen = b""
            while b"[y/n]" not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, b"y\n")
        os.close(ours)

    def run(self, *words: str) -> str:
        return subprocess.check_output(["hb", *words], cwd=self.project, env=self.env, text=True)

    def run_unchecked(self, words: list[str]) -> str:
        done = subprocess.run(["hb", *words], cwd=self.project, env=self.env, capture_output=True)
        return done.stdout.decode()
