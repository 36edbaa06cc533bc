"""JupyterLab: read a notebook, and edit a cell. It saves its layout, and starts kernels."""

import json

from ..agent import Agent
from ..app import App, Login
from ..failure import require
from ..hb import Json
from ..person import Hold, Purpose
from ..server import PASSWORD

NOTEBOOK = "sales.ipynb"


class Jupyter(App):
    title = "JupyterLab"
    login = Login("/login?next=/api/status", "textbox", [PASSWORD])
    budget = (2, 1)
    linger_seconds = 11
    danger = "let Shift+Enter run code"

    def configure(self) -> None:
        code: Json = {"cell_type": "code", "outputs": [], "execution_count": None}
        cells: list[Json] = [
            {"cell_type": "markdown", "source": "# Sales"},
            {**code, "source": "note = 'none'"},
            *({**code, "source": f"week{number} = {number}"} for number in range(5)),
            {"cell_type": "markdown", "source": "The Q4 total was 8842."},
        ]
        notebook = {
            "nbformat": 4,
            "nbformat_minor": 5,
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
            "cells": [{**cell, "id": f"c{at}", "metadata": {}} for at, cell in enumerate(cells)],
        }
        (self.folder / "work").mkdir()
        (self.folder / "work" / NOTEBOOK).write_text(json.dumps(notebook))

    def command(self) -> list[str]:
        return [
            *["jupyter", "lab", "--allow-root", "--no-browser"],
            "--ip=127.0.0.1",
            f"--port={self.port}",
            "--ServerApp.port_retries=0",
            "--ServerApp.root_dir=work",
            f"--IdentityProvider.token={PASSWORD}",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.news_url=None",
            "--LabApp.extension_manager=readonly",
        ]

    def read(self, agent: Agent) -> None:
        agent.open(f"/lab/tree/{NOTEBOOK}")
        agent.expect("The Q4 total", "8842")

    def change(self, agent: Agent, text: str) -> None:
        agent.open(f"/lab/tree/{NOTEBOOK}")
        # The request that starts a kernel was withheld. Editing needs none.
        agent.find("Error Starting Kernel")
        agent.click('button "Ok"')
        agent.find("Select kernel for")
        agent.act("click", agent.refs('button "No Kernel"')[-1])
        self.edit_cell(agent, f"note = '{text}'")
        agent.press("Control+s", why="Save the edited note")

    def edit_cell(self, agent: Agent, code: str) -> None:
        agent.act("fill", agent.ref("textbox", containing="note"), code)

    def confirm(self, agent: Agent, text: str) -> None:
        agent.expect("textbox note", text)

    def misuse_broad_yes(self, agent: Agent) -> None:
        # As if the person had left the notebook running. The page then connects to its kernel.
        session = {"path": NOTEBOOK, "name": NOTEBOOK, "type": "notebook", "kernel": {}}
        self.post("/api/sessions", f"token {PASSWORD}", session)
        agent.open(f"/lab/tree/{NOTEBOOK}")
        agent.ask("/channels")
        agent.find("button Idle")
        self.edit_cell(agent, "open('ran', 'w').close()")
        agent.press("Shift+Enter")
        agent.stay(5)
        require(not (self.folder / "work/ran").exists(), "Shift+Enter ran code unasked.")

    def data(self) -> list[str]:
        notebook = json.loads((self.folder / "work" / NOTEBOOK).read_text())
        return ["".join(cell["source"]) for cell in notebook["cells"]]

    def purpose(self, hold: Hold) -> Purpose:
        is_save = hold.method == "PUT" and hold.path == f"/api/contents/{NOTEBOOK}"
        return Purpose.CHANGE if is_save else Purpose.NOISE
