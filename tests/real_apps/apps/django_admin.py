"""Django's admin: find a user, and set a name. Its pages send nothing by themselves."""

from ..agent import Agent
from ..app import App, Login
from ..person import Hold, Purpose
from ..server import PASSWORD, USER
from .wagtail_site import DATABASE, WagtailSite


class DjangoAdmin(WagtailSite, App):
    title = "Django admin"
    login = Login("/django-admin/login/?next=/django-admin/", 'textbox "Username', [USER, PASSWORD])
    budget = (1, 1)

    def search(self, agent: Agent) -> None:
        agent.open("/django-admin/auth/user/")
        agent.fill('textbox "Search', "Lovelace")
        agent.click('button "Search"')

    def read(self, agent: Agent) -> None:
        self.search(agent)
        agent.expect("@example.test", "u27@example.test")

    def change(self, agent: Agent, text: str) -> None:
        self.search(agent)
        agent.click('link "user27"')
        agent.fill('textbox "First name', text)
        agent.click('button "Save"', why="Set the first name of user27")

    def confirm(self, agent: Agent, text: str) -> None:
        agent.find("was changed successfully")

    def data(self) -> list[str]:
        names = self.query(DATABASE, "select username || ' ' || first_name from auth_user")
        return names + self.query(DATABASE, "select change_message from django_admin_log")

    def purpose(self, hold: Hold) -> Purpose:
        return Purpose.CHANGE if hold.path.endswith("/change/") else Purpose.NOISE
