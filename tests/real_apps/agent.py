"""The scripted agent. It has `hb browser`, and nothing else."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

from .failure import Failure, require
from .hb import Json, Project

# How long the agent thinks before an action. A model takes longer.
THINK_SECONDS = 1
TIMEOUT_SECONDS = 90

Found = TypeVar("Found")


class Agent:
    def __init__(
        self,
        project: Project,
        url: str,
        account: str | None,
        let_person_answer: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        self.project = project
        self.url = url
        self.account = account
        self.let_person_answer = let_person_answer
        self.log = log
        # The latest report of each kind of withheld write, by its id.
        self.withheld: dict[str, Json] = {}
        self.asked: set[str] = set()

    def command(self, *words: str) -> Json:
        """Runs one command. If that is held, it waits for the person's answer."""
        deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
        reply = self.send(*words)
        while reply["status"] == "held":
            require(time.monotonic() < deadline, f"{words} is still held: {reply}")
            reply = self.send("wait")
        # The person's no is not the agent's mistake. The task's own checks judge what follows.
        is_fine = reply["status"] == "ok" or reply.get("code") == "refused"
        require(is_fine, f"{words} failed: {reply}")
        return reply

    def send(self, *words: str) -> Json:
        began = time.monotonic()
        timeout = f"--timeout={TIMEOUT_SECONDS}"
        reply = self.project.hb("browser", timeout, *words, meanwhile=self.let_person_answer)
        self.log(f"{' '.join(words)}: {reply['status']} in {time.monotonic() - began:.1f} s")
        for write in reply.get("withheld", []):
            if self.withheld.get(write["id"]) != write:
                self.withheld[write["id"]] = write
                self.log(f"  withheld {write}")
        self.let_person_answer()
        return reply

    def act(self, *words: str) -> Json:
        time.sleep(THINK_SECONDS)
        return self.command(*words)

    def open(self, path: str) -> None:
        account = ["--account", self.account] if self.account else []
        self.account = None
        self.command("open", self.url + path, *account)

    def click(self, line: str, why: str | None = None) -> None:
        self.act("click", self.ref(line), *(["--why", why] if why else []))

    def fill(self, line: str, text: str) -> None:
        self.act("fill", self.ref(line), text)

    def press(self, key: str, why: str | None = None) -> None:
        self.act("press", key, *(["--why", why] if why else []))

    def lines(self, words: str) -> list[str]:
        """The lines of the page that have all of these words."""
        found = self.command("find", words.replace('"', " ")).get("snapshot", "")
        return [line.strip().removeprefix("- ") for line in found.splitlines() if "[ref=" in line]

    def find(self, words: str) -> str:
        """Waits for a line that has all of these words, and returns it."""
        return self.until(f"a line with {words}", lambda: self.lines(words))[0]

    def refs(self, start: str, containing: str = "") -> list[str]:
        """Waits for elements that start so, such as `button "Save"`, and returns their refs."""
        pattern = re.compile(re.escape(start) + r".*?\[ref=(\w+)\]")
        words = f"{start} {containing}".strip()
        refs: list[str] = self.until(words, lambda: pattern.findall("\n".join(self.lines(words))))
        return [f"@{ref}" for ref in refs]

    def ref(self, start: str, containing: str = "") -> str:
        return self.refs(start, containing)[0]

    def expect(self, words: str, answer: str) -> None:
        """Reads the line that has these words, which must have the answer too."""
        line = self.find(words)
        require(answer in line, f"The page says {line!r}, and not {answer!r}.")

    def ask(self, url_part: str) -> None:
        """Waits until writes to such a URL have been withheld, and has the person asked."""
        self.until(f"a withheld {url_part}", lambda: self.look() and self.withheld_ids(url_part))
        for withheld_id in self.withheld_ids(url_part):
            self.act("ask", withheld_id)
            self.asked.add(withheld_id)

    def withheld_ids(self, url_part: str) -> list[str]:
        """The ids of withheld writes to such a URL that the agent has not asked about."""
        ids = [key for key, write in self.withheld.items() if url_part in write["url"]]
        return [key for key in ids if key not in self.asked]

    def look(self) -> Json:
        """Runs a command that does nothing, for the news in its result."""
        return self.command("get", "title")

    def until(self, what: str, attempt: Callable[[], Found]) -> Found:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (found := attempt()):
            if time.monotonic() > deadline:
                page = self.command("snapshot").get("snapshot", "")
                raise Failure(f"The agent waited in vain for {what}. The page:\n{page[:6000]}")
            time.sleep(THINK_SECONDS)
        return found

    def stay(self, seconds: float) -> None:
        """Leaves the page alone, while the person still answers."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(1)
            self.let_person_answer()
        self.look()
