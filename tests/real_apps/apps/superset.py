"""Superset: view a dashboard, and rename it. It logs by POST, and its charts read by POST."""

import re
from pathlib import Path

from ..agent import Agent
from ..app import App, Login
from ..failure import require
from ..person import Hold, Purpose
from ..server import PASSWORD, SEEDS, USER

DASHBOARD = "/superset/dashboard/sales/"
CHART_DATA = "/api/v1/chart/data"
NUMBERS = [r"text: 735\b", r"\| North .*\| 337\b", r"\| teapot .*\| 551\b"]
ERROR = "Data error"


class Superset(App):
    title = "Superset"
    seed_files = ["superset_config.py", "superset_data.py"]
    login = Login("/login/?next=/health", 'textbox "Username', [USER, PASSWORD])
    budget = (2, 1)
    is_reading_free = False

    def environment(self, folder: Path) -> dict[str, str]:
        return {
            **super().environment(folder),
            "SUPERSET_HOME": str(folder),
            "SUPERSET_CONFIG_PATH": str(SEEDS / "superset_config.py"),
            "FLASK_APP": "superset",
        }

    def seed(self, folder: Path) -> None:
        user = [f"--username={USER}", f"--password={PASSWORD}", "--email=t@example.test"]
        user += ["--firstname=Tess", "--lastname=Tester"]
        for words in [["db", "upgrade"], ["fab", "create-admin", *user], ["init"]]:
            self.run(folder, "superset", *words)
        self.run(folder, "python", str(SEEDS / "superset_data.py"))

    def command(self) -> list[str]:
        return ["superset", "run", "--host=127.0.0.1", f"--port={self.port}", "--with-threads"]

    def read(self, agent: Agent) -> None:
        agent.open(DASHBOARD)
        if not self.do_charts_load(agent):
            agent.ask(CHART_DATA)
            agent.act("refresh")
        # Only one chart's request was asked about. The others failed before the answer came.
        if not self.do_charts_load(agent):
            agent.act("refresh")
            require(self.do_charts_load(agent), "The charts fail even after the person's yes.")

    def do_charts_load(self, agent: Agent) -> bool:
        """Waits until the page shows either the right numbers or an error."""

        def finished_page() -> str:
            page: str = agent.command("snapshot").get("snapshot", "")
            has_numbers = all(re.search(number, page) for number in NUMBERS)
            return page if has_numbers or ERROR in page else ""

        return ERROR not in agent.until("the charts", finished_page)

    def change(self, agent: Agent, text: str) -> None:
        agent.open(DASHBOARD)
        agent.click('button "Edit dashboard"')
        # The title ignores what is entered until it has been clicked.
        agent.click('textbox "Dashboard title"')
        agent.fill('textbox "Dashboard title"', f"Sales {text}")
        agent.press("Enter")
        agent.click('button "Save"', why="Rename the dashboard")

    def confirm(self, agent: Agent, text: str) -> None:
        agent.ref('button "Edit dashboard"')
        agent.find(text)

    def data(self) -> list[str]:
        return self.query("superset.db", "select dashboard_title from dashboards")

    def purpose(self, hold: Hold) -> Purpose:
        if hold.method == "PUT" and hold.path == "/api/v1/dashboard/1":
            return Purpose.CHANGE
        return Purpose.READ if hold.path == CHART_DATA else Purpose.NOISE
