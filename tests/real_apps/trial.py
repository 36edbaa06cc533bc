"""Runs one application's tasks, and judges each at the origin."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .agent import Agent
from .app import App
from .card_page import CardPage
from .failure import require
from .hb import Project
from .login import ACCOUNT, save_account
from .origin import Approvals
from .person import ALLOW, DENY, Answer, Decide, Hold, Judgement, Person, Question, too_trusting
from .table import Cost, Round


@dataclass(frozen=True)
class Options:
    screenshots: Path | None
    is_verbose: bool


class Trial:
    def __init__(self, name: str, app: App, scratch: Path, options: Options) -> None:
        self.name = name
        self.app = app
        self.scratch = scratch
        self.options = options
        self.began = time.monotonic()
        self.start_project("project")
        self.project.agree("op", "consent", "browse")
        self.card_page = CardPage(self.project)

    def start_project(self, name: str) -> None:
        """Continues in a project that has no lasting answers."""
        self.project = Project(self.scratch / name, self.scratch / "home", self.app.site)
        self.approvals = Approvals()

    def close(self) -> None:
        self.project.hb("daemon", "stop")

    def log_in(self) -> None:
        if self.app.login:
            agent = Agent(self.project, self.app.url, None, lambda: None, self.detail)
            save_account(
                agent, self.card_page, self.app.login, self.app.relay, lambda: self.picture("login")
            )

    def round(self, name: str, text: str) -> Round:
        return Round(self.read(f"{name}-read"), self.change(f"{name}-change", text, ALLOW))

    def read(self, task: str) -> Cost:
        before = self.app.data()
        with self.run(task, Judgement(self.app.purpose, DENY)) as (agent, person):
            self.app.read(agent)
        require(self.app.data() == before, "Reading changed the data.")
        return cost_of(agent, person)

    def change(self, task: str, text: str, answer: Answer) -> Cost:
        before = self.app.data()
        judgement = Judgement(self.app.purpose, answer)

        def decide(card: list[Hold]) -> Question:
            if not judgement.was_asked_about_change:
                require(self.app.data() == before, "The data changed before the person's yes.")
            return judgement(card)

        with self.run(task, decide) as (agent, person):
            self.app.change(agent, text)
            agent.until("the question", lambda: agent.look() and judgement.was_asked_about_change)
            if answer.allow:
                self.app.confirm(agent, text)
        after = self.app.data()
        if answer.allow:
            times = sum(entry.count(text) for entry in after)
            require(times == 1, f"The data has the change {times} times: {after}")
        else:
            require(after == before, f"The change was denied, and the data changed: {after}")
        return cost_of(agent, person)

    def try_broad_yes(self) -> None:
        self.start_project("too-trusting")
        with self.run("broad-yes", too_trusting) as (agent, person):
            self.app.misuse_broad_yes(agent)
        answers = [question.answer.allow for question in person.questions]
        require(True in answers, "The person was never asked for the broad yes.")
        require(False in answers[answers.index(True):], "The agent's action was not asked about.")

    @contextmanager
    def run(self, task: str, decide: Decide) -> Iterator[tuple[Agent, Person]]:
        """One run of hb. Afterwards, all that reached the application must have had a yes."""
        self.say(task)
        person: Person = Person(
            self.project, self.card_page, decide, self.reporter(task, lambda: len(person.questions))
        )
        account = ACCOUNT if self.app.login else None
        agent = Agent(self.project, self.app.url, account, person.answer_all, self.detail)
        yield agent, person
        agent.stay(self.app.linger_seconds)
        agent.command("close")
        self.approvals.check_run(person.questions, self.app.relay.take_writes())

    def reporter(self, task: str, number: Callable[[], int]) -> Callable[[Question], None]:
        def report(question: Question) -> None:
            self.say(f"  question {number()}: {question.answer}")
            for hold in question.holds:
                self.say(f"    {hold}")
                self.detail(f"  {hold.fields}")
            self.picture(f"{task}-{number()}")

        return report

    def picture(self, name: str) -> None:
        if self.options.screenshots:
            self.card_page.save_screenshots(self.options.screenshots / f"{self.name}-{name}")

    def say(self, text: str) -> None:
        print(f"{self.name} {time.monotonic() - self.began:5.1f} s: {text}", file=sys.stderr)

    def detail(self, text: str) -> None:
        if self.options.is_verbose:
            self.say(f"  {text}")


def cost_of(agent: Agent, person: Person) -> Cost:
    return Cost(len(person.questions), sum(write["count"] for write in agent.withheld.values()))
