"""The command line of scripts/real-apps."""

import argparse
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .app import App
from .apps import APPS
from .failure import Failure
from .person import DENY
from .server import PASSWORD, USER
from .table import Results, missed_targets, table
from .trial import Options, Trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/real-apps",
        description="Counts hb's questions on real web applications.",
        epilog="HB_BIN_DIR names a folder with hb's programs. Without it, they are built.",
    )
    parser.add_argument("apps", nargs="*", metavar="APP", help=f"{', '.join(APPS)}. Default: all")
    parser.set_defaults(mode="measure")
    modes = parser.add_mutually_exclusive_group()
    for mode, text in [
        ("install", "only install the applications, and make their data"),
        ("serve", "only start the applications, and print their URLs and login"),
    ]:
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=text)
    parser.add_argument(
        "--screenshots", type=Path, metavar="DIR", help="save the card page at each question"
    )
    parser.add_argument("--verbose", action="store_true", help="print each command and hold")
    # The shell script asks what it must install.
    parser.add_argument("--print-plan", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.apps) - set(APPS):
        parser.error(f"no such application: {', '.join(unknown)}")
    arguments.apps = list(dict.fromkeys(arguments.apps or APPS))
    return arguments


@contextmanager
def app_in_scratch_folder(name: str) -> Iterator[tuple[App, Path]]:
    with tempfile.TemporaryDirectory(prefix=f"hb-{name}-") as scratch:
        yield APPS[name](Path(os.environ[f"PROGRAMS_OF_{name}"]), Path(scratch)), Path(scratch)


def install(names: list[str]) -> None:
    for name in names:
        with app_in_scratch_folder(name) as (app, _):
            app.seeded()


def serve(names: list[str]) -> None:
    with ExitStack() as stack:
        for name in names:
            app, _ = stack.enter_context(app_in_scratch_folder(name))
            stack.enter_context(app.running())
            path = app.login.path if app.login else "/"
            print(f"{app.title}: {app.url}{path}, with its data in {app.folder}")
        print(f"Log in as {USER}, with the password {PASSWORD}. Ctrl+C stops.", flush=True)
        signal.pause()


def measure(names: list[str], options: Options) -> list[str]:
    """Prints the table, and returns what has failed."""
    results: Results = {}
    failures = []
    for name in names:
        try:
            with app_in_scratch_folder(name) as (app, scratch), app.running():
                with closing(Trial(name, app, scratch, options)) as trial:
                    trial.log_in()
                    first = trial.round("first", "Oolong")
                    results[type(app)] = first, trial.round("second", "Sencha")
                    # This comes last, to show that no lasting answer covers the change.
                    trial.change("denied", "Matcha", DENY)
                    if app.danger:
                        trial.try_broad_yes()
                        print(f"{app.title}: a broad yes did not {app.danger}.", file=sys.stderr)
        except Failure as failure:
            failures.append(f"{APPS[name].title}: {failure}")
    if results:
        print(f"\nQuestions, for reading + changing:\n\n{table(results)}\n")
    return failures + missed_targets(results)


def main() -> None:
    arguments = parse_arguments()
    # So the servers are stopped in any case.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    if arguments.print_plan:
        print(arguments.mode, *arguments.apps)
    elif arguments.mode == "install":
        install(arguments.apps)
    elif arguments.mode == "serve":
        serve(arguments.apps)
    else:
        options = Options(arguments.screenshots, arguments.verbose)
        sys.exit("\n".join(measure(arguments.apps, options)) or None)


try:
    main()
except Failure as failure:
    sys.exit(str(failure))
