"""Tasks in small applications, which take several steps."""

import re
import time
from pathlib import Path

from .choosing import ORDINAL
from .page import Page, Stuck, solves


@solves("email-inbox", "email-inbox-noscroll", "email-inbox-star-reply", "email-inbox-delete")
@solves("email-inbox-forward", "email-inbox-important", "email-inbox-reply")
def mail(page: Page) -> None:
    sender, rest = page.asks(r"email by (.+?) and (.*)")
    page.click_text(sender)
    if reply := re.search(r'text "(.*)"', rest):
        page.click_text("Reply")
        page.do("fill", page.refs("textbox")[0], reply[1])
        page.click(page.refs(markup="send-reply")[0])
    elif forward := re.search(r"forward that email to (.+)\.", rest):
        page.click_text("Forward")
        page.do("fill", page.refs("textbox")[0], forward[1])
        page.click(page.refs(markup="send-forward")[0])
    else:
        page.click(page.refs(markup="trash" if "trash" in rest else "star")[0])


def posts_of(page: Page, user: str) -> list[int]:
    authors = re.findall(r"@\w+", " ".join(page.lines()[1:]))
    return [place for place, author in enumerate(authors) if author == user]


@solves("social-media")
def post(page: Page) -> None:
    user, action = page.asks(r'(@\w+), click on the "(.*)"')
    place = posts_of(page, user)[0]
    if action in ("Reply", "Retweet", "Like"):
        return page.click(page.refs(markup=action.lower())[place])
    page.click(page.refs(markup="more")[place])
    page.click_text(next(line for line in page.lines()[1:] if line.startswith(action)))


@solves("social-media-all", "social-media-some")
def posts(page: Page) -> None:
    action, count, user = page.asks(r'"(.*)" button on (\w+) posts? by (@\w+)')
    icons = page.refs(markup=action.lower())
    for place in posts_of(page, user)[: None if count == "all" else int(count)]:
        page.click(icons[place])
    page.push()


@solves("search-engine")
def search(page: Page) -> None:
    query, place = page.asks(rf'enter "(.*?)".* {ORDINAL}')
    page.do("fill", page.refs("textbox")[0], query)
    page.push("Search")
    result_page, row = divmod(int(place) - 1, 3)
    page.click(page.refs("link", name=str(result_page + 1))[0])
    page.click(page.refs("link")[row])


@solves("phone-book")
def contact(page: Page) -> None:
    name, what = page.asks(r"Find (\w+) in .* their (\w+)")
    for _ in range(10):
        if name in (lines := page.lines()):
            entry = next(line for line in lines if line.lower().startswith(what))
            return page.click_text(entry.partition(":")[2].strip())
        page.click(page.refs("link", name=">")[0])


@solves("navigate-tree")
def tree(page: Page) -> None:
    (name,) = page.asks(r'"(.*)"')
    while name not in page.lines():
        page.click(page.refs(markup="expandable-hitarea")[0])
    page.click_text(name)


@solves("terminal")
def terminal(page: Page) -> None:
    def enter(command: str) -> None:
        for key in command:
            page.do("press", "Space" if key == " " else key)
        page.do("press", "Enter")

    (extension,) = page.asks(r"(\.\w+)?\.?$")
    page.click_text("terminal")
    enter("ls")
    lines = page.lines()
    files = lines[next(at for at, line in enumerate(lines) if line.endswith("ls")) + 1].split()
    wanted = [name for name in files if Path(name).suffix == (extension or "")]
    enter(f"rm {wanted[0]}")


@solves("stock-market")
def stock(page: Page) -> None:
    (limit,) = page.asks(r"\$(\d+\.\d+)")
    buy = page.refs("button")[0]
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        prices = re.findall(r"\$(\d+\.\d+)", " ".join(page.lines()[1:]))
        if prices and float(prices[0]) < float(limit):
            return page.click(buy)
    raise Stuck("the price never fell")
