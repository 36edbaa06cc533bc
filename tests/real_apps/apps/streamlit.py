"""Streamlit: filter a table, and place an order. All of it is protobuf on one WebSocket."""

import shutil

from ..agent import Agent
from ..app import App
from ..person import Hold, Purpose
from ..server import SEEDS


class Streamlit(App):
    title = "Streamlit"
    budget = (4, 4)
    is_reading_free = False

    def configure(self) -> None:
        shutil.copy(SEEDS / "streamlit_app.py", self.folder)
        (self.folder / "orders.txt").touch()

    def command(self) -> list[str]:
        return [
            *["streamlit", "run", "streamlit_app.py"],
            "--server.address=127.0.0.1",
            f"--server.port={self.port}",
            "--server.headless=true",
            "--server.fileWatcherType=none",
            "--browser.gatherUsageStats=false",
            "--browser.serverAddress=localhost",
        ]

    def open(self, agent: Agent) -> None:
        agent.open("/")
        # The page stays empty until its first message is sent.
        agent.ask("/_stcore/stream")
        agent.find("heading Sales")

    def read(self, agent: Agent) -> None:
        self.open(agent)
        agent.click('combobox "Region"')
        agent.click('option "South"', why="Show the sales of the South")
        agent.find("469")

    def change(self, agent: Agent, text: str) -> None:
        self.open(agent)
        agent.fill('textbox "Item"', f"Teapot {text}")
        agent.click('button "Place order"', why="Order a teapot")

    def confirm(self, agent: Agent, text: str) -> None:
        agent.expect("Ordered", text)

    def data(self) -> list[str]:
        return (self.folder / "orders.txt").read_text().splitlines()

    def purpose(self, hold: Hold) -> Purpose:
        if not hold.is_message:
            return Purpose.NOISE
        # The bytes do not tell an order from a filter. Only what was clicked does.
        return Purpose.CHANGE if hold.action.get("target") == "Place order" else Purpose.READ
