"""Runs the chosen measurements, and prints them as Markdown."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from . import apps, browser, builds, card, chart, distant, endings, gateway, large_pages, pods
from . import relaying, sandboxes, scale, supervised, writes
from .miniwob.episodes import miniwob
from .proxies import ALL
from .results import Results
from .stage import Stage

WORKS = {
    "kept": relaying.kept,
    "writes": writes.writes,
    "closing": writes.closing,
    "distant": distant.distant,
    "new": relaying.new,
    "download": relaying.download,
    "idle": relaying.idle,
    "start": relaying.start,
    "http2": relaying.http2,
    "upload": relaying.upload,
    "run": sandboxes.run,
    "folder": sandboxes.folder,
    "supervised": supervised.supervised,
    "container": sandboxes.container,
    "inside": sandboxes.inside,
    "page": sandboxes.page,
    "pods": pods.pods,
    "cargo": builds.cargo,
    "go": builds.go,
    "browser": browser.browser,
    "rows": large_pages.rows,
    "apps": apps.apps,
    "miniwob": miniwob,
    "card": card.card,
    "clients": gateway.clients,
    "flood": gateway.flood,
    "hosts": scale.hosts,
    "cores": scale.cores,
    "crowd": scale.crowd,
    "holds": scale.holds,
    "soak": scale.soak,
    "endings": endings.endings,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each [default: 5]")
    parser.add_argument("--only", metavar="NAME,NAME", help=f"of {', '.join(ALL)}")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the targets as SVG")
    options = parser.parse_args()
    if unknown := set(options.works) - set(WORKS):
        parser.error(f"{', '.join(unknown)} is none of {', '.join(WORKS)}")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    results = Results(options.rounds, options.only.split(",") if options.only else None)
    try:
        with tempfile.TemporaryDirectory(prefix="hb-bench-") as folder:
            with Stage(Path(folder)) as stage:
                for name in options.works or WORKS:
                    print(f"== {name}", file=sys.stderr, flush=True)
                    WORKS[name](stage, results)
    finally:
        # A part that fails, or Ctrl-C, must not cost the figures of the parts before it.
        print(results.markdown())
    if options.chart:
        options.chart.write_text(chart.draw(results.targets))
    return 1 if results.failed["hb"] else 0


sys.exit(main())
