"""Snapshots of the pages of real applications, beside Playwright's."""

import json
import os
import subprocess
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from real_apps.agent import Agent
from real_apps.app import App
from real_apps.apps import APPS
from real_apps.login import ACCOUNT
from real_apps.person import DENY, Judgement, Person
from real_apps.trial import Options, Trial

from .browser import PAUSE_SECONDS, timed
from .hb import CHROMIUM, TESTS
from .results import Results, Samples
from .stage import Stage

TIMES = 5

# The name and the path of each page, and a text that its snapshot must have.
PAGES = {
    "gitea": [
        ("repository", "/tester/shop", "README.md"),
        ("list of issues", "/tester/shop/issues", "Task number 23"),
        ("issue", "/tester/shop/issues/1", "Seen in batch"),
    ],
    "wagtail": [
        ("list of users", "/admin/users/", "user07"),
        ("page editor", "/admin/pages/5/edit/", "Opening hours"),
    ],
}

# For each page, the times of its snapshots, and the size of one.
Figures = list[tuple[list[float], int]]


def with_hb(trial: Trial) -> Figures:
    def browser(*words: str) -> bytes:
        command = ["hb", "browser", *words]
        return subprocess.check_output(command, cwd=trial.project.folder, env=trial.project.env)

    # The person agrees to the use of the account.
    judgement = Judgement(trial.app.purpose, DENY)
    person = Person(trial.project, trial.card_page, judgement, lambda question: None)
    agent = Agent(trial.project, trial.app.url, ACCOUNT, person.answer_all, trial.detail)
    figures = []
    for _, path, text in PAGES[trial.name]:
        agent.open(path)
        agent.command("wait", "--text", text)
        times = timed(TIMES, lambda: browser("snapshot"))
        snapshot = browser("snapshot")
        assert text.encode() in snapshot
        figures.append((times, len(snapshot)))
    browser("close")
    return figures


def with_playwright(trial: Trial) -> Figures:
    login = trial.app.login
    assert login
    plan = {
        "chromium": CHROMIUM,
        "login": [trial.app.url + login.path, *login.values],
        "pages": [(trial.app.url + path, text) for _, path, text in PAGES[trial.name]],
        "pause": PAUSE_SECONDS,
        "times": TIMES,
    }
    peer = [os.environ["PLAYWRIGHT_PYTHON"], str(TESTS / "clients/playwright_pages.py")]
    figures: Figures = json.loads(subprocess.check_output([*peer, json.dumps(plan)]))
    return figures


def compare(trial: Trial, results: Results) -> None:
    contenders = [("hb", with_hb), ("Playwright", with_playwright)]
    samples: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for turn in range(results.rounds):
        for name, measure in contenders[:: 1 if turn % 2 else -1]:
            for (page, _, _), (times, size) in zip(PAGES[trial.name], measure(trial)):
                samples[f"Snapshot of {trial.app.title}'s {page}: ms"][name].append(median(times))
                samples[f"Size of {trial.app.title}'s {page}: bytes"][name].append(size)
    for work, values in samples.items():
        results.add(work, values)


def apps(stage: Stage, results: Results) -> None:
    for name in PAGES:
        programs = os.environ.get(f"PROGRAMS_OF_{name}")
        if not programs:
            raise SystemExit(f"{name} is missing. See why: scripts/real-apps --install {name}")
        scratch = Path(tempfile.mkdtemp(dir=stage.folder))
        app: App = APPS[name](Path(programs), scratch)
        with app.running(), closing(Trial(name, app, scratch, Options(None, False))) as trial:
            trial.log_in()
            compare(trial, results)
