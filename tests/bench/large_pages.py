"""How the time and the memory of reading a table grow with its rows."""

import re
import time
from collections import defaultdict
from pathlib import Path

from .browser import write_table
from .hb import SITE, Hb
from .processes import family, mib
from .results import Results, Samples
from .stage import Stage

# hb reads the first two whole, and only the start of the last.
SIZES = [500, 5000, 50_000]
# Loading goes on for a while after `open`, and hb then takes a picture.
SETTLE_SECONDS = 2


def peak_mib(processes: list[int]) -> float:
    return sum(mib(pid, "VmHWM") for pid in processes)


class TableReader(Hb):
    def timed(self, expected: str, *words: str) -> tuple[float, str]:
        time.sleep(SETTLE_SECONDS)
        began = time.perf_counter()
        output = self.run("browser", *words)
        assert expected in output, output
        return (time.perf_counter() - began) * 1000, output

    def measure(self, rows: int) -> dict[str, float]:
        self.run("browser", "--timeout=120", "open", f"{SITE}/table-{rows}.html")
        self.run("browser", "--timeout=120", "wait")
        self.run("browser", "--timeout=120", "screenshot")
        processes = family(int(self.run("daemon", "status", "--jq", ".pid")))
        for pid in processes:
            # This sets the peak to the present size.
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        loaded = peak_mib(processes)
        first, _ = self.timed("Teapot no. 500 ", "snapshot")
        added = peak_mib(processes) - loaded
        second, _ = self.timed("Teapot no. 500 ", "snapshot")
        find, row = self.timed(f"Teapot no. {rows} ", "find", f"teapot no. {rows}")
        click, _ = self.timed("ok", "click", re.findall(r"Add. \[ref=(\w+)", row)[0])
        self.run("daemon", "stop")
        return {
            "First snapshot of a table: ms": first,
            "Its second snapshot: ms": second,
            "`find` of its last row: ms": find,
            "Click in that row: ms": click,
            "Memory of hb and Chromium with the table loaded: MiB": loaded,
            "What the first snapshot adds at its peak: MiB": added,
        }


def rows(stage: Stage, results: Results) -> None:
    reader = TableReader(stage)
    for size in SIZES:
        write_table(stage.folder / f"site/table-{size}.html", size)
    samples: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for _ in range(results.rounds):
        for size in SIZES:
            for work, value in reader.measure(size).items():
                samples[work][f"{size:,} rows:"].append(value)
    for work, values in samples.items():
        results.add(work, values)
