"""Tasks with jQuery UI's and other scripted widgets, with scrolling and with dragging."""

import re
import time
from datetime import datetime

from .choosing import ORDINAL
from .page import Page, Stuck, solves

# A widget opens in this time.
ANIMATION_SECONDS = 0.5


@solves("click-dialog", "click-dialog-2")
def dialog(page: Page) -> None:
    (label,) = page.asks(r'"(.*)"')
    page.push("Close" if label == "x" else label)


@solves("click-tab")
def tab(page: Page) -> None:
    page.click(page.refs("link", name=page.asks(r"(Tab #\d)")[0])[0])


@solves("click-tab-2", "click-tab-2-easy", "click-tab-2-medium", "click-tab-2-hard")
@solves("click-collapsible-2", "click-collapsible-2-nodelay")
def link_in_a_section(page: Page) -> None:
    (word,) = page.asks(r'"(.*)"')
    for section in page.refs("tab"):
        page.click(section)
        time.sleep(ANIMATION_SECONDS)
        if any(word in line.split() for line in page.lines()[1:]):
            try:
                return page.click_text(word)
            except Stuck:
                continue


@solves("click-collapsible", "click-collapsible-nodelay")
def collapsible(page: Page) -> None:
    page.click(page.refs("tab")[0])
    page.push()


@solves("click-menu")
def menu(page: Page) -> None:
    *parents, last = page.asks(r"Select (.*)")[0].split(">")
    for name in parents:
        page.do("hover", page.with_text(name))
        time.sleep(ANIMATION_SECONDS)
    page.click_text(last)


@solves("click-pie", "click-pie-nodelay")
def pie(page: Page) -> None:
    (label,) = page.asks(r'"(.*)"')
    page.click_text("+")
    time.sleep(4 * ANIMATION_SECONDS)
    page.click_text(label)


@solves("use-autocomplete", "use-autocomplete-nodelay")
def autocomplete(page: Page) -> None:
    start, end = page.asks(r'starts with "(.*?)"(?: and ends with "(.*)")?')
    page.do("type", page.refs("textbox")[0], start)
    time.sleep(ANIMATION_SECONDS)
    offers = [line for line in page.lines()[1:] if line.startswith(start)]
    page.click_text(next(offer for offer in offers if offer.endswith(end or "")))
    page.push()


@solves("choose-date", "choose-date-easy", "choose-date-medium", "choose-date-nodelay")
def calendar(page: Page) -> None:
    date = datetime.strptime(page.asks(r"([\d/]{10})")[0], "%m/%d/%Y")
    page.click(page.refs("textbox")[0])
    for _ in range(12 - date.month):
        page.do("press", "PageUp")
    page.click(page.refs("link", name=str(date.day))[0])
    page.push()


def slide(page: Page, place: int, wanted: int) -> None:
    """A handle has no role and no name, but the text beside it."""
    handles = [one.ref for one in page.elements("generic") if "near=" in one.marks]
    if not handles:
        raise Stuck("the snapshot has no handle")
    page.click(handles[place])
    shown = [int(line) for line in page.lines() if re.fullmatch(r"-?\d+", line)][place]
    for _ in range(abs(wanted - shown)):
        page.do("press", "ArrowRight" if wanted > shown else "ArrowLeft")


@solves("use-slider", "use-slider-2")
def sliders(page: Page) -> None:
    for place, value in enumerate(re.findall(r"-?\d+", page.lines()[0])):
        slide(page, place, int(value))
    page.push()


@solves("form-sequence")
def slider_and_checkbox(page: Page) -> None:
    value, place = page.asks(rf"(-?\d+) with the slider, click the {ORDINAL}")
    slide(page, 0, int(value))
    page.do("check", page.refs("checkbox")[int(place) - 1])
    page.push()


@solves("form-sequence-3")
def styled_list(page: Page) -> None:
    option, button = page.asks(r'Choose (.*) from.*"(.*)"')
    page.click_text("▾")
    page.click_text(option)
    page.push(button)


@solves("scroll-text-2")
def scroll(page: Page) -> None:
    page.do("scroll", *page.asks(r"to the (top|bottom)"), page.refs("textbox")[0])
    time.sleep(ANIMATION_SECONDS)
    page.push()


@solves("sign-agreement")
def agreement(page: Page) -> None:
    *name, button = re.findall(r'"(.*?)"', page.lines()[0]) or page.asks(r"the (\w+) button")
    if name:
        page.do("scroll", "bottom", page.refs("textbox")[0])
        page.do("fill", page.refs("textbox")[1], *name)
    page.push(button.capitalize())


@solves("drag-box")
def box(page: Page) -> None:
    page.do("drag", page.with_text("s"), page.with_text("L"))
    page.push()


@solves("drag-items")
def reorder(page: Page) -> None:
    task, *names = page.lines()
    (name,) = page.asks(r"Drag (\w+)")
    place = names.index(name)
    goals = {"top": 0, "bottom": len(names) - 1, "up": place - 1, "down": place + 1}
    goals |= {f" {number + 1}": number for number in range(len(names))}
    goal = next(goal for word, goal in goals.items() if word in task.removeprefix(f"Drag {name}"))
    page.do("drag", page.with_text(name), page.with_text(names[goal]))


@solves("drag-sort-numbers")
def sort(page: Page) -> None:
    for place in range(3):
        numbers = page.lines()[1:5]
        least = min(numbers[place:], key=int)
        if least != numbers[place]:
            page.do("drag", page.with_text(least), page.with_text(numbers[place]))
    page.push()
