"""Gitea: search the issues, and open one. It previews and redirects by POST."""

import base64
import getpass
from pathlib import Path

from ..agent import Agent
from ..app import App, Login
from ..person import Hold, Purpose
from ..server import PASSWORD, USER

REPOSITORY = f"{USER}/shop"
GITEA = ["gitea", "--config", "app.ini"]
SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
; CI runs as root.
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


class Gitea(App):
    title = "Gitea"
    login = Login("/user/login", 'textbox "Username', [USER, PASSWORD])
    budget = (2, 1)

    def environment(self, folder: Path) -> dict[str, str]:
        more = {"GITEA_WORK_DIR": str(folder), "USER": getpass.getuser()}
        return {**super().environment(folder), **more}

    def configure(self) -> None:
        settings = SETTINGS.format(
            user=getpass.getuser(), folder=self.folder, port=self.port, url=self.url
        )
        (self.folder / "app.ini").write_text(settings)
        self.run(self.folder, *GITEA, "migrate")
        user = [f"--username={USER}", f"--password={PASSWORD}", "--email=t@example.test"]
        user.append("--must-change-password=false")
        self.run(self.folder, *GITEA, "admin", "user", "create", *user)

    def command(self) -> list[str]:
        return [*GITEA, "web"]

    def after_start(self) -> None:
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self.post("/api/v1/user/repos", login, {"name": "shop", "auto_init": True})
        issues = [("Teapot lid rattles", "Seen in batch B-7731.")]
        # These push the first off the first page.
        issues += [(f"Task number {number}", "To do.") for number in range(24)]
        for title, body in issues:
            self.post(f"/api/v1/repos/{REPOSITORY}/issues", login, {"title": title, "body": body})

    def read(self, agent: Agent) -> None:
        agent.open(f"/{REPOSITORY}/issues")
        agent.fill('searchbox "Search', "rattles")
        agent.press("Enter")
        agent.click('link "Teapot lid rattles"')
        agent.expect("Seen in batch", "B-7731")

    def change(self, agent: Agent, text: str) -> None:
        agent.open(f"/{REPOSITORY}/issues")
        agent.click('link "New Issue"')
        agent.fill('textbox "Title"', f"Spout drips {text}")
        agent.fill('textbox "Leave a comment"', "It drips after **every** cup.")
        agent.click('button "Create Issue"', why="Report the dripping spout")

    def confirm(self, agent: Agent, text: str) -> None:
        agent.find(f"heading Spout drips {text}")

    def data(self) -> list[str]:
        return self.query("gitea.db", "select name from issue")

    def purpose(self, hold: Hold) -> Purpose:
        if hold.path.endswith("/issues/new"):
            return Purpose.CHANGE
        only_reads = hold.path.endswith(("/markup", "/-/fetch-redirect"))
        return Purpose.READ if only_reads else Purpose.NOISE
