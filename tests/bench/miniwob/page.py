"""What a task's script may do. The same script drives hb and Playwright."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Reply = dict[str, Any]
Script = Callable[["Page"], None]

QUOTED = r'"(?:[^"\\]|\\.)*"'
ELEMENT = re.compile(rf'([a-z-]+)(?: ({QUOTED}))?((?: \[(?:[^\]"]|{QUOTED})*\])+)')

SCRIPTS: dict[str, Script] = {}


def solves(*tasks: str) -> Callable[[Script], Script]:
    def register(script: Script) -> Script:
        SCRIPTS.update(dict.fromkeys(tasks, script))
        return script

    return register


class Stuck(Exception):
    """A command has failed, or the page does not show what the script needs."""


@dataclass
class Element:
    role: str
    name: str
    ref: str
    marks: str


class Page:
    def send(self, words: list[str]) -> Reply:
        raise NotImplementedError

    def with_text(self, text: str) -> str:
        """The last element that has exactly this text."""
        raise NotImplementedError

    def do(self, *words: str) -> Reply:
        reply = self.send(list(words))
        if reply["status"] != "ok":
            raise Stuck(f"{words[0]}: {str(reply.get('error')).splitlines()[0]}")
        return reply

    def lines(self) -> list[str]:
        """The page's text. The first line is the task, and the score is left out."""
        text = re.sub(r"(?s)Last reward:.*Episodes done: \d+", "", self.do("get", "text")["value"])
        return [line.strip() for line in text.splitlines() if line.strip()]

    def asks(self, pattern: str) -> tuple[str, ...]:
        """The parts of the task that the pattern's groups match."""
        if found := re.search(pattern, self.lines()[0]):
            return found.groups()
        raise Stuck(f"the task is not like {pattern}")

    def elements(self, *roles: str) -> list[Element]:
        """Those of a new snapshot that have a ref, and one of these roles if any is given."""
        elements = []
        for role, name, marks in ELEMENT.findall(self.do("snapshot")["snapshot"]):
            if (ref := re.search(r"\[ref=(\w+)\]", marks)) and (role in roles or not roles):
                elements.append(Element(role, json.loads(name or '""'), ref[1], marks))
        return elements

    def refs(self, *roles: str, name: str | None = None, markup: str = "") -> list[str]:
        """At least one. `markup` is a word of an unnamed control's class or id."""
        word = re.compile(rf'markup="(?:[^"]* )?{re.escape(markup)}[ "]' if markup else "")
        named = (one for one in self.elements(*roles) if name in (None, one.name))
        if refs := [one.ref for one in named if word.search(one.marks)]:
            return refs
        raise Stuck(f"the snapshot has no {' '.join([*roles, name or markup])}")

    def click(self, ref: str) -> None:
        self.do("click", ref)

    def click_text(self, text: str) -> None:
        self.click(self.with_text(text))

    def click_at(self, x: float, y: float) -> None:
        self.do("click", "--at", f"{x:.0f},{y:.0f}")

    def push(self, name: str = "Submit") -> None:
        self.click(self.refs("button", name=name)[0])

    def answer(self, text: str, field: int = -1) -> None:
        """Fills in a field, and submits."""
        self.do("fill", self.refs("textbox", "spinbutton", "date", "time")[field], text)
        self.push()


class HbPage(Page):
    def __init__(self, run: Callable[[list[str]], str]) -> None:
        self.run = run

    def send(self, words: list[str]) -> Reply:
        command, *arguments = words
        options = [] if arguments[:1] == ["--at"] else ["--"]
        reply: Reply = json.loads(self.run(["browser", "--json", command, *options, *arguments]))
        return reply

    def with_text(self, text: str) -> str:
        words, ref = re.escape(text), r"\[ref=(\w+)\]"
        own = re.compile(rf'(?:: |"){words}"? {ref}|{ref}.*: {words}$', re.MULTILINE)
        if refs := own.findall(self.do("find", text)["snapshot"]):
            return "".join(refs[-1])
        raise Stuck(f"the page has no {text}")


class PlaywrightPage(Page):
    def __init__(self, peer: "subprocess.Popen[str]") -> None:
        self.peer = peer

    def send(self, words: list[str]) -> Reply:
        assert self.peer.stdin and self.peer.stdout
        print(json.dumps(words), file=self.peer.stdin, flush=True)
        reply: Reply = json.loads(self.peer.stdout.readline())
        return reply

    def with_text(self, text: str) -> str:
        return f"text:{text}"
