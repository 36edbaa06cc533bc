"""Checks that each write that reached an application had the person's yes."""

import re
from collections.abc import Callable

from .failure import require
from .person import ALLOW_FOR_RUN, ALLOW_FOR_SOCKET, ONLY_READS, Hold, Question
from .relay import MESSAGE, Write


class Approvals:
    """The yeses of one project. It has its own idea of what each covers, and never asks hb."""

    def __init__(self) -> None:
        self.lasting: list[Hold] = []

    def check_run(self, questions: list[Question], writes: list[Write]) -> None:
        def holds(is_wanted: Callable[[Question], bool]) -> list[Hold]:
            return [hold for each in questions if is_wanted(each) for hold in each.holds]

        self.lasting += holds(lambda each: each.answer == ONLY_READS)
        broad = self.lasting + holds(lambda each: each.answer in (ALLOW_FOR_RUN, ALLOW_FOR_SOCKET))
        unused = holds(lambda each: each.answer.allow)
        denied = holds(lambda each: not each.answer.allow)
        for write in writes:
            same = [hold for hold in unused if is_same(hold, write)]
            if same:
                unused.remove(same[0])
            else:
                is_covered = any(has_same_destination(hold, write) for hold in broad)
                was_denied = any(is_same(hold, write) for hold in denied)
                require(is_covered and not was_denied, f"This arrived without a yes: {write}")


def is_same(hold: Hold, write: Write) -> bool:
    return has_same_destination(hold, write) and hold.fields["sha256"] == write.sha256


def has_same_destination(hold: Hold, write: Write) -> bool:
    method = MESSAGE if hold.is_message else hold.method
    path = write.target.partition("?")[0]
    return method == write.method and without_numbers(hold.path) == without_numbers(path)


def without_numbers(path: str) -> str:
    return re.sub(r"/\d+(?=/|$)", "/0", path)
