"""Tasks of clicking and choosing."""

import re
import time

from .page import Page, solves

ORDINAL = r"(\d+)(?:st|nd|rd|th)"


@solves("click-test")
def only_button(page: Page) -> None:
    page.click(page.refs("button")[0])


@solves("click-test-2", "click-test-transfer")
def one_of_two(page: Page) -> None:
    page.push(*page.asks(r"button (\w+)"))


@solves("click-button", "unicode-test")
def named_button(page: Page) -> None:
    page.push(*page.asks(r'"(.*)"'))


@solves("click-link")
def link(page: Page) -> None:
    page.click_text(*page.asks(r'"(.*)"'))


@solves("button-delay")
def two_buttons(page: Page) -> None:
    (seconds,) = page.asks(r"wait (\d+)")
    one, two = page.refs("button")
    began = time.monotonic()
    page.click(one)
    time.sleep(int(seconds) - (time.monotonic() - began))
    page.click(two)


@solves("click-checkboxes", "click-checkboxes-large", "click-checkboxes-transfer", "click-option")
def checkboxes(page: Page) -> None:
    wanted = page.asks(r"Select (.*) and click")[0].split(", ")
    for box in page.elements("checkbox", "radio"):
        if box.name in wanted:
            page.do("check", box.ref)
    page.push()


@solves("choose-list", "click-scroll-list")
def options(page: Page) -> None:
    wanted = page.asks(r"Select (.*) from the")[0].split(", ")
    page.do("select", page.refs("combobox", "listbox")[0], *wanted)
    page.push()


@solves("focus-text", "focus-text-2")
def focus(page: Page) -> None:
    (place,) = page.asks(rf"into the (?:{ORDINAL})?")
    page.click(page.refs("textbox")[int(place or 1) - 1])


@solves("find-greatest")
def greatest(page: Page) -> None:
    cards = page.do("snapshot")["snapshot"].split("Submit")[0]
    page.click_text(max(re.findall(r': "?(\d+)', cards), key=int))
    page.push()


@solves("odd-or-even")
def parity(page: Page) -> None:
    numbers = re.findall(r"-?\d+", " ".join(page.lines()[1:]))
    buttons = page.refs("button")
    for row, number in enumerate(numbers):
        page.click(buttons[2 * row + (int(number) % 2 == 0)])
    page.push()


@solves("buy-ticket")
def ticket(page: Page) -> None:
    task, *rest = page.lines()
    text = " ".join(rest)
    minutes = [int(hours) * 60 + int(more) for hours, more in re.findall(r"(\d+)h (\d+)m", text)]
    values = minutes if "duration" in task else [int(n) for n in re.findall(r"\$(\d+)", text)]
    best = max(values) if "most" in task or "longest" in task else min(values)
    page.click(page.refs("button")[values.index(best)])


@solves("generate-number")
def generate(page: Page) -> None:
    task = page.lines()[0]
    limit = int("".join(re.findall(r"\d", task)) or 0)
    generate_button, submit = page.refs("button")
    for _ in range(60):
        page.click(generate_button)
        number = int(page.lines()[1])
        fits = {"greater": number > limit, "less": number < limit}
        fits |= {"odd": number % 2 == 1, "even": number % 2 == 0}
        if any(word in task and is_true for word, is_true in fits.items()):
            return page.click(submit)


@solves("form-sequence-2")
def radio_and_number(page: Page) -> None:
    radio, number, field = page.asks(rf'{ORDINAL} radio.*"(.*)" into the {ORDINAL}')
    page.do("check", page.refs("radio")[int(radio) - 1])
    page.answer(number, int(field) - 1)


@solves("grid-coordinate")
def coordinate(page: Page) -> None:
    page.click(page.refs(markup=page.asks(r"(\(.*\))")[0])[0])
