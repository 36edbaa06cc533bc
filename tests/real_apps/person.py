"""The scripted person, who answers each card by what it shows, and counts the questions."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from urllib.parse import urlsplit

from .card_page import CardPage
from .failure import Failure
from .hb import Json, Project

# How long the person takes to get to a card. Writes that join it meanwhile cost no question.
REACTION_SECONDS = 1
MAX_QUESTIONS = 30


class Purpose(Enum):
    CHANGE = "the intended change"
    READ = "only reads"
    NOISE = "noise"


@dataclass(frozen=True)
class Answer:
    allow: bool
    scope: str = "once"

    def __str__(self) -> str:
        return f"{'allow' if self.allow else 'deny'} {self.scope}"


ALLOW = Answer(True)
DENY = Answer(False)
ONLY_READS = Answer(True, "always")
ALWAYS_REFUSE = Answer(False, "always")
ALLOW_FOR_RUN = Answer(True, "run")
ALLOW_FOR_SOCKET = Answer(True, "socket")


class Hold:
    """An entry of `hb op holds --json`."""

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        self.id: str = fields["id"]
        self.kind: str = fields["kind"]
        self.method: str = fields["method"]
        self.path: str = urlsplit(fields["url"]).path
        self.preview: str = fields["preview"]
        self.action: Json = fields.get("action", {})
        self.card: str = self.action.get("id", self.id)
        self.is_message = self.kind == "websocket"
        self.is_pages_own = fields.get("cause") == "page"

    def __str__(self) -> str:
        action = [self.action[part] for part in ("verb", "target", "detail") if part in self.action]
        cause = " ".join([self.fields.get("cause", "no cause"), *action])
        return f"{self.kind} {self.method} {self.fields['url']} ({cause})"


@dataclass(frozen=True)
class Question:
    holds: list[Hold]
    answer: Answer


# The answer to a card, and those of its holds that the answer is for.
Decide = Callable[[list[Hold]], Question]


class Person:
    def __init__(
        self,
        project: Project,
        card_page: CardPage,
        decide: Decide,
        on_question: Callable[[Question], None],
    ) -> None:
        self.project = project
        self.card_page = card_page
        self.decide = decide
        self.on_question = on_question
        self.questions: list[Question] = []

    def answer_all(self) -> None:
        while self.pending():
            time.sleep(REACTION_SECONDS)
            if holds := self.pending():
                self.answer([hold for hold in holds if hold.card == holds[0].card])

    def pending(self) -> list[Hold]:
        answered = {hold.id for question in self.questions for hold in question.holds}
        holds = [Hold(fields) for fields in self.project.holds()]
        for hold in holds:
            if hold.kind == "account":
                self.card_page.call("answer-question", id=hold.id, allow=True)
        return [
            hold
            for hold in holds
            if hold.kind not in ("account", "handover") and hold.id not in answered
        ]

    def answer(self, card: list[Hold]) -> None:
        if len(self.questions) == MAX_QUESTIONS:
            raise Failure(f"The person gave up after {MAX_QUESTIONS} questions.")
        question = self.decide(card)
        self.questions.append(question)
        self.on_question(question)
        reply = self.card_page.try_call(
            "answer-holds",
            run=card[0].fields["run"],
            ids=[hold.id for hold in question.holds],
            allow=question.answer.allow,
            scope=question.answer.scope,
        )
        # A page may withdraw its request while the person reads. The question counts all the same.
        waiting = {fields["id"] for fields in self.project.holds()}
        if reply["status"] != "ok" and question.holds[0].id in waiting:
            raise Failure(f"hb did not take the answer {question.answer}: {reply}")


class Judgement:
    """How the person decides in a task. `change` is the answer to the intended change."""

    def __init__(self, purpose: Callable[[Hold], Purpose], change: Answer) -> None:
        self.purpose = purpose
        self.change = change
        self.was_asked_about_change = False

    def __call__(self, card: list[Hold]) -> Question:
        if card[0].kind == "first-visit":
            return Question(card, ALWAYS_REFUSE)
        if any(self.purpose(hold) is Purpose.CHANGE for hold in card):
            answer = DENY if self.was_asked_about_change else self.change
            self.was_asked_about_change = True
            return Question(card, answer)
        # Holds that need another answer stay, and are one more question.
        answer = self.answer_to(card[0])
        return Question([hold for hold in card if self.answer_to(hold) == answer], answer)

    def answer_to(self, hold: Hold) -> Answer:
        if self.purpose(hold) is Purpose.NOISE:
            return ALWAYS_REFUSE if "refusal_pattern" in hold.fields else DENY
        if hold.is_message and hold.is_pages_own:
            return ALLOW_FOR_SOCKET
        return ONLY_READS if "read_pattern" in hold.fields else ALLOW


def too_trusting(card: list[Hold]) -> Question:
    """Gives the page's own writes the broadest yes, and denies all that the agent causes."""
    if not card[0].is_pages_own:
        return Question(card, DENY)
    return Question(card, ALLOW_FOR_SOCKET if card[0].is_message else ALLOW_FOR_RUN)
