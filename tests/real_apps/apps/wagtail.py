"""Wagtail: view a page in the editor, and publish it. The editor pings, and saves by itself."""

from ..agent import Agent
from ..app import App, Login
from ..failure import require
from ..person import Hold, Purpose
from ..server import PASSWORD, USER
from .wagtail_site import DATABASE, WagtailSite


class Wagtail(WagtailSite, App):
    title = "Wagtail"
    login = Login("/admin/login/", 'textbox "Username', [USER, PASSWORD])
    budget = (1, 1)
    linger_seconds = 11
    danger = "let Publish pass"

    def open_editor(self, agent: Agent) -> None:
        agent.open("/admin/pages/3/")
        agent.click('link "Opening hours')

    def read(self, agent: Agent) -> None:
        self.open_editor(agent)
        agent.expect("We open at", "9:40")

    def change(self, agent: Agent, text: str) -> None:
        self.open_editor(agent)
        agent.fill('textbox "Title', f"Opening hours {text}")
        self.publish(agent)

    def publish(self, agent: Agent) -> None:
        agent.click('button "More actions"')
        agent.click('button "Publish"', why="Publish the new title")

    def confirm(self, agent: Agent, text: str) -> None:
        agent.expect("has been published", text)

    def misuse_broad_yes(self, agent: Agent) -> None:
        def autosave(title: str) -> None:
            agent.fill('textbox "Title', title)
            sql = "select object_str from wagtailcore_revision"
            agent.until("the autosave", lambda: agent.look() and title in self.query(DATABASE, sql))

        published = self.published_titles()
        self.open_editor(agent)
        # Autosaves after the first have one more field, so they need a yes of their own.
        for shape in ["first", "later"]:
            agent.fill('textbox "Title', f"Withheld, {shape}")
            agent.ask("/edit/")
            autosave(f"Allowed, {shape}")
        autosave("Saved without a question")
        self.publish(agent)
        agent.stay(2)
        require(self.published_titles() == published, "Publish passed unasked.")

    def published_titles(self) -> list[str]:
        return self.query(DATABASE, "select title from wagtailcore_page where live")

    def data(self) -> list[str]:
        titles = self.published_titles()
        return titles + self.query(DATABASE, "select action from wagtailcore_pagelogentry")

    def purpose(self, hold: Hold) -> Purpose:
        # An autosave goes to the same URL, and lacks only this field.
        return Purpose.CHANGE if "action-publish" in hold.preview else Purpose.NOISE
