"""Tasks of reading and typing."""

import operator
import re
from datetime import datetime

from .choosing import ORDINAL
from .page import Page, solves

OPERATIONS = {"+": operator.add, "-": operator.sub, "x": operator.mul}


@solves("enter-text", "enter-text-dynamic", "enter-text-2")
def text(page: Page) -> None:
    words, case = page.asks(r'"(.*)"(?: in all (\w+))?')
    page.answer({"lower": words.lower(), "upper": words.upper()}.get(case, words))


@solves("enter-date")
def date(page: Page) -> None:
    month, day, year = page.asks(r"(\d+)/(\d+)/(\d+)")
    page.answer(f"{year}-{month}-{day}")


@solves("enter-time")
def time_of_day(page: Page) -> None:
    page.answer(f"{datetime.strptime(page.asks('Enter (.*) as')[0], '%I:%M %p'):%H:%M}")


@solves("enter-password")
def password(page: Page) -> None:
    (secret,) = page.asks(r'"(.*)"')
    page.do("fill", page.refs("textbox")[0], secret)
    page.answer(secret)


@solves("login-user")
def login(page: Page) -> None:
    for field, value in zip(page.refs("textbox"), page.asks(r'"(.*)" and .*"(.*)"')):
        page.do("fill", field, value)
    page.push("Login")


@solves("copy-paste", "copy-paste-2")
def copy(page: Page) -> None:
    (place,) = page.asks(rf"the (?:{ORDINAL} )?text ?area")
    values = [page.do("get", "value", field)["value"] for field in page.refs("textbox")]
    page.answer([value for value in values if value][int(place or 1) - 1], values.index(""))


@solves("scroll-text")
def last_word(page: Page) -> None:
    words = page.do("get", "value", page.refs("textbox")[0])["value"].split()
    page.answer(words[-1].strip("."))


@solves("find-word")
def word(page: Page) -> None:
    place, is_last = page.asks(rf"{ORDINAL}|(last)")
    page.answer(page.lines()[1].split()[-1 if is_last else int(place) - 1].strip(".,"))


@solves("text-transform")
def distorted(page: Page) -> None:
    page.answer("".join(page.lines()[1:]).removesuffix("Submit").replace(" ", ""))


@solves("read-table", "read-table-2")
def table(page: Page) -> None:
    lines = page.lines()
    cells = dict(line.split("\t") for line in lines if "\t" in line)
    asked = re.findall(r"value of (.*) into", lines[0])
    labels = asked or re.findall(r"\b([A-Z][\w ]*):", "\n".join(lines[1:]))
    for field, label in zip(page.refs("textbox"), labels):
        page.do("fill", field, cells[label])
    page.push()


@solves("simple-arithmetic")
def arithmetic(page: Page) -> None:
    left, sign, right, _ = page.lines()[1].split()
    page.answer(str(OPERATIONS[sign](int(left), int(right))))


@solves("simple-algebra")
def algebra(page: Page) -> None:
    left, sign, right, _, total = page.lines()[1].split()
    for x in map(str, range(-200, 200)):
        if OPERATIONS[sign](int(left.replace("x", x)), int(right.replace("x", x))) == int(total):
            return page.answer(x)


@solves("guess-number")
def guess(page: Page) -> None:
    low, high = 0, 9
    while low <= high:
        middle = (low + high) // 2
        page.answer(str(middle))
        hint = page.lines()[1]
        if "higher" not in hint and "lower" not in hint:
            return
        low, high = (middle + 1, high) if "higher" in hint else (low, middle - 1)


@solves("multi-orderings")
def movie(page: Page) -> None:
    values = page.asks(r"for (.*) movies directed by (.*) from year (\d+)")
    by_label = dict(zip(["Genre", "Director", "Year"], values))
    labels = [line for line in page.lines() if line in by_label]
    for field, label in zip(page.refs("textbox"), labels):
        page.do("fill", field, by_label[label])
    page.click_text("Submit")


@solves("use-spinner")
def spinner(page: Page) -> None:
    page.answer(page.asks(r"(-?\d+)")[0])
