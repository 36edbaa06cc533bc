"""The table of questions, and the targets."""

from dataclasses import dataclass

from .app import App


@dataclass(frozen=True)
class Cost:
    questions: int
    withheld: int


@dataclass(frozen=True)
class Round:
    """Both tasks of an application, done once."""

    read: Cost
    change: Cost

    @property
    def questions(self) -> int:
        return self.read.questions + self.change.questions

    @property
    def withheld(self) -> int:
        return self.read.withheld + self.change.withheld


Results = dict[type[App], tuple[Round, Round]]


def table(results: Results) -> str:
    rows = [["App", "First time", "Second time", "Withheld, first time", "Withheld, second time"]]
    for app, rounds in results.items():
        questions = [f"{each.read.questions} + {each.change.questions}" for each in rounds]
        rows.append([app.title, *questions, *(str(each.withheld) for each in rounds)])
    times = list(zip(*results.values()))
    totals = [sum(each.questions for each in rounds) for rounds in times]
    totals += [sum(each.withheld for each in rounds) for rounds in times]
    rows.append(["**Total**", *(f"**{total}**" for total in totals)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---|--:|--:|--:|--:|", *lines[1:]])


def missed_targets(results: Results) -> list[str]:
    """The budgets of all six applications add up to 12 questions and 9."""
    missed = []
    for index, time in enumerate(["first", "second"]):
        questions = sum(rounds[index].questions for rounds in results.values())
        budget = sum(app.budget[index] for app in results)
        if questions > budget:
            missed.append(f"The {time} time cost {questions} questions. The target is {budget}.")
        missed += [
            f"Reading {app.title} cost a question the {time} time."
            for app, rounds in results.items()
            if app.is_reading_free and rounds[index].read.questions > 0
        ]
    return missed
