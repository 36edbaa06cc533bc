"""Plays each scripted task with hb and with Playwright, on the same problems, and counts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..hb import CHROMIUM, SITE, TESTS, Hb
from ..results import Results
from ..stage import Stage
from . import apps, choosing, pictures, typing_text, widgets
from .page import SCRIPTS, HbPage, Page, PlaywrightPage, Stuck

# Importing these has registered their scripts.
KINDS = [apps, choosing, pictures, typing_text, widgets]

# The URL chooses the problem, and the title reports the reward before its discount for time.
REFEREE = """
Math.seedrandom(location.search);
{
  const end = core.endEpisode;
  core.endEpisode = (...all) => (end(...all), (document.title = WOB_RAW_REWARD_GLOBAL));
}
"""

# A task of geometry gives a reward that falls with the distance.
LEAST_REWARD = 0.9


def failure(page: Page, task: str, seed: int) -> str | None:
    try:
        page.do("open", f"{SITE}/miniwob/miniwob/{task}.html?{seed}")
        page.click_text("START")
        SCRIPTS[task](page)
        reward = page.do("get", "title")["value"]
    except (Stuck, LookupError, StopIteration, ValueError) as error:
        return repr(error)
    is_solved = reward[:1].isdigit() and float(reward) >= LEAST_REWARD
    return None if is_solved else f"the title is {reward}"


def miniwob(stage: Stage, results: Results) -> None:
    pages = Path(shutil.copytree(os.environ["MINIWOB_PAGES"], stage.folder / "site/miniwob"))
    with open(pages / "core/core.js", "a") as core:
        core.write(REFEREE)
    tasks = os.environ.get("MINIWOB_TASKS", "").split() or sorted(SCRIPTS)
    hb = Hb(stage)
    peer = [os.environ["PLAYWRIGHT_PYTHON"], str(TESTS / "clients/playwright_commands.py")]
    pipe = subprocess.PIPE
    with subprocess.Popen([*peer, CHROMIUM], stdin=pipe, stdout=pipe, text=True) as process:
        players = {"hb": HbPage(hb.run_unchecked), "Playwright": PlaywrightPage(process)}
        unsolved: dict[str, list[str]] = {name: [] for name in players}
        for task in tasks:
            for name, page in players.items():
                failures = ((seed, failure(page, task, seed)) for seed in range(results.rounds))
                if first := next((failed for failed in failures if failed[1]), None):
                    print(f"{name}, {task}, problem {first[0]}: {first[1]}", file=sys.stderr)
                    unsolved[name].append(task)
    hb.run("daemon", "stop")
    solved = {name: [float(len(tasks) - len(missed))] for name, missed in unsolved.items()}
    count = len(list(pages.glob("miniwob/*.html")))
    title = f"MiniWoB++: solved, of {len(tasks)} tasks with a script and {count} in all"
    results.add(title, solved)
    results.target("MiniWoB++ tasks solved", solved, "Playwright", 1.0, is_floor=True)
    for name, missed in unsolved.items():
        results.rows.append(f"| MiniWoB++: not solved by {name} | {', '.join(missed)} |")
