"""The card page: its calls, and the page itself in a browser."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from .failure import require
from .hb import Json, Project

DRIVER = Path(__file__).parents[1] / "clients/card_driver.py"
LANGUAGES = ["en", "ja"]
SCREEN = {"width": 1280, "height": 800}


class CardPage:
    """Makes the calls that the page's buttons make. That costs far less than a browser."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.origin, token = project.card_page_link().split("/#token=")
        self.headers = {"Origin": self.origin}
        self.headers["Authorization"] = f"Bearer {self.post('/key', token)}"

    def post(self, path: str, body: str) -> str:
        host = self.origin.removeprefix("http://")
        with closing(HTTPConnection(host, timeout=120)) as connection:
            connection.request("POST", path, body.encode(), self.headers)
            response = connection.getresponse()
            require(response.status == 200, f"The card page answered {response.status}.")
            return response.read().decode()

    def try_call(self, call: str, **fields: object) -> Json:
        reply: Json = json.loads(self.post("/call", json.dumps({"call": call, **fields})))
        return reply

    def call(self, call: str, **fields: object) -> Json:
        reply = self.try_call(call, **fields)
        require(reply["status"] == "ok", f"The card page's call {call} failed: {reply}")
        return reply

    @contextmanager
    def in_browser(self, language: str = "en") -> Iterator["Tab"]:
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium") or ""
        command = [os.environ["PLAYWRIGHT_PYTHON"], str(DRIVER), chromium, language]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as driver:
            tab = Tab(driver)
            tab.do(f"page.set_viewport_size({SCREEN})")
            tab.do(f"bool(page.goto({self.project.card_page_link()!r}))")
            yield tab

    def save_screenshots(self, stem: Path) -> None:
        """Saves the page with its question in each language, as STEM-en.png and so on."""
        for language in LANGUAGES:
            with self.in_browser(language) as tab:
                tab.do("page.locator('.question').first.wait_for()")
                # The pictures load, and a new card's buttons are disabled for a moment.
                tab.do("page.wait_for_timeout(1500)")
                tab.do(f"bool(page.screenshot(path={f'{stem}-{language}.png'!r}))")


class Tab:
    def __init__(self, driver: "subprocess.Popen[str]") -> None:
        self.driver = driver

    def do(self, expression: str) -> None:
        """Has the driver evaluate an expression on Playwright's `page`."""
        assert self.driver.stdin and self.driver.stdout
        print(json.dumps(expression), file=self.driver.stdin, flush=True)
        reply = json.loads(self.driver.stdout.readline())
        require("error" not in reply, f"On the card page, {expression} failed: {reply}")
