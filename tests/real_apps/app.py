"""What each application must say about itself."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from .agent import Agent
from .person import Hold, Purpose
from .server import Server


@dataclass(frozen=True)
class Login:
    path: str
    # The start of the first field's line in a snapshot.
    first_field: str
    # What the person types, with Tab between the values and Enter after them.
    values: list[str]


class App(Server):
    title: ClassVar[str]
    login: ClassVar[Login | None] = None
    # Its share of the targets: the questions of both tasks, the first time and the second.
    budget: ClassVar[tuple[int, int]]
    is_reading_free: ClassVar[bool] = True
    # How long the page stays open after a task, so that each of its timers has fired.
    linger_seconds: ClassVar[int] = 2
    # What a yes for the run or the socket must not let an agent do, if there is such a case.
    danger: ClassVar[str | None] = None

    @abstractmethod
    def read(self, agent: Agent) -> None:
        """The task that reads. It fails unless the page gives the right answer."""

    @abstractmethod
    def change(self, agent: Agent, text: str) -> None:
        """The task that puts `text` into the data, up to the action that saves it."""

    @abstractmethod
    def confirm(self, agent: Agent, text: str) -> None:
        """Reads from the page that the change has been made."""

    @abstractmethod
    def data(self) -> list[str]:
        """What `change` changes, read from the application's own files."""

    @abstractmethod
    def purpose(self, hold: Hold) -> Purpose:
        """What a person who knows the application takes a held write to be."""

    def misuse_broad_yes(self, agent: Agent) -> None:
        """Gets a broad yes for the page's own write, and tries `danger`, which must not happen."""
        raise NotImplementedError
