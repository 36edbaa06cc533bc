"""The person logs in by hand on the card page, and saves the login as an account."""

from collections.abc import Callable

from .agent import Agent
from .app import Login
from .card_page import CardPage
from .failure import require
from .relay import Relay

ACCOUNT = "tester"
ALLOW_LOGIN = "page.locator('.question', has_text='password=').get_by_text('Allow once').first"


def save_account(
    agent: Agent, card_page: CardPage, login: Login, relay: Relay, on_question: Callable[[], None]
) -> None:
    agent.open(login.path)
    # This moves the focus there. An agent may press Escape even in a password field.
    agent.command("press", "Escape", agent.ref(login.first_field))
    run = agent.send("handover", "login")["run"]
    card_page.call("take-over", run=run)
    with card_page.in_browser() as tab:
        tab.do("page.locator('.input-overlay').focus()")
        for value, key in zip(login.values, ["Tab"] * (len(login.values) - 1) + ["Enter"]):
            tab.do(f"page.keyboard.type({value!r})")
            tab.do(f"page.keyboard.press({key!r})")
        tab.do(f"{ALLOW_LOGIN}.wait_for()")
        on_question()
        require(not relay.writes, "A write reached the application before the login's yes.")
        tab.do(f"{ALLOW_LOGIN}.click()")
        tab.do("expect(page.locator('.address')).not_to_contain_text('/login')")
    card_page.call("save-account", run=run, name=ACCOUNT)
    card_page.call("stop", run=run)
    sent = relay.take_writes()
    require(len(sent) == 1, f"Not just the login reached the application: {sent}")
