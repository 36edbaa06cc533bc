"""A repeated build with the host's toolchain, in a sandbox with a home and outside of one."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from .results import Results
from .sandboxes import supervisor
from .stage import Stage

PARTS = range(20)


def cargo_project() -> dict[str, str]:
    files = {}
    for part in PARTS:
        files[f"part{part}/Cargo.toml"] = f'[package]\nname = "part{part}"\nedition = "2021"'
        files[f"part{part}/src/lib.rs"] = f'pub fn show() {{ println!("{part}") }}'
    needs = "".join(f'part{part}.path = "part{part}"\n' for part in PARTS)
    files["Cargo.toml"] = f'[package]\nname = "app"\nedition = "2021"\n[dependencies]\n{needs}'
    files["src/main.rs"] = "fn main() { %s }" % "".join(f"part{part}::show();" for part in PARTS)
    return files


def go_project() -> dict[str, str]:
    main = 'package main\nimport "net/http"\nfunc main() { println(http.StatusText(418)) }'
    return {"go.mod": "module app\ngo 1.19", "main.go": main}


def measure(stage: Stage, results: Results, tool: str, files: dict[str, str], main: str) -> None:
    work = stage.folder / f"{tool}-app"
    # Each has a folder of its own, so that neither makes the other's build stale.
    for folder in (work / "bare", work / "sandboxed"):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text + "\n")
    subprocess.run(["chown", "-R", "65534:65534", work], check=True)
    env = os.environ | {"HOME": os.environ["CALLER_HOME"], "HB_HOME": stage.path("hb")}
    env |= {"GOCACHE": stage.path("go-cache"), "CARGO_TARGET_DIR": "target"}
    sandbox = supervisor(stage, "--work", ".:rw", "--tools", "--home", tool, "--")

    def timed(folder: Path, command: list[str], edits: bool) -> Callable[[], float]:
        def once() -> float:
            if edits:
                (folder / main).write_text(f"{files[main]}\n// {time.time()}\n")
            time.sleep(0.1)
            began = time.perf_counter()
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
            return (time.perf_counter() - began) * 1000

        # The first build fills the caches.
        once()
        return once

    for state, edits in [("with no change", False), ("after an edit", True)]:
        runs = {
            "hb": timed(work / "sandboxed", [*sandbox, tool, "build"], edits),
            "its start": timed(work / "sandboxed", [*sandbox, "true"], False),
            "no sandbox": timed(work / "bare", [tool, "build"], edits),
        }
        samples = results.in_turn(f"`{tool} build` {state}: ms", runs, times=4)
        samples["hb"] = [whole - start for whole, start in zip(samples["hb"], samples["its start"])]
        results.target(f"`{tool} build` {state}, less the start", samples, "no sandbox", 1.1)


def cargo(stage: Stage, results: Results) -> None:
    measure(stage, results, "cargo", cargo_project(), "src/main.rs")


def go(stage: Stage, results: Results) -> None:
    measure(stage, results, "go", go_project(), "main.go")
