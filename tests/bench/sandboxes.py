"""What a sandbox adds. Nothing is pinned here, since a sandbox is several processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .clients import curl_words, transfer
from .proxies import Proxy
from .results import Results, Samples
from .stage import HTTP2_ADDRESSES, HTTP2_HOSTS, Stage

IMAGE = os.environ["TEST_IMAGE"]
BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true".split()
LAUNCHER = Path(__file__).parents[2] / "containers/src/browser.sh"


def supervisor(stage: Stage, *words: str) -> list[str]:
    return ["hb-supervisor", "run", *stage.hb_flags(), *words]


def has_engine() -> bool:
    if subprocess.run("docker info", shell=True, capture_output=True).returncode == 0:
        return True
    print("SKIPPED the runs in a container: no Docker engine answers", file=sys.stderr)
    return False


def timed(command: list[str]) -> Callable[[], float]:
    def once() -> float:
        # The kernel takes the last sandbox apart in the background.
        time.sleep(0.1)
        began = time.perf_counter()
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - began) * 1000

    return once


def run(stage: Stage, results: Results) -> None:
    runs = {"hb": timed(supervisor(stage, "--", "true")), "bubblewrap": timed(BUBBLEWRAP)}
    samples = results.in_turn("`run -- true`: ms", runs, times=6)
    results.target("A run", samples, "bubblewrap", 3)


def make_project(folder: Path, files: int, in_each: int) -> Path:
    """Half of the files are in `node_modules`, as in a large web project."""
    endings = ["js", "d.ts", "md", "test.js", "svg", "tsx", "css", "json", "py", "js.map"]
    for number in range(files // in_each):
        inner = folder / ["src", "node_modules"][number % 2] / f"p{number // 40}" / f"m{number}"
        inner.mkdir(parents=True)
        for index in range(in_each):
            (inner / f"part{index}.{endings[index % len(endings)]}").touch()
    os.chown(folder, 65534, 65534)
    return folder


def folder(stage: Stage, results: Results) -> None:
    with tempfile.TemporaryDirectory(prefix="hb-bench-") as projects:
        large = make_project(Path(projects, "large"), 200_000, 100)
        works = {
            "hb": large,
            "with `:rw`": f"{large}:rw",
            "in ten times as many folders": make_project(Path(projects, "deep"), 200_000, 10),
            "with a tenth of the files": make_project(Path(projects, "small"), 20_000, 100),
        }
        os.sync()
        runs = {n: timed(supervisor(stage, f"--work={w}", "--", "true")) for n, w in works.items()}
        runs["bubblewrap"] = timed(BUBBLEWRAP)
        runs["`find` alone"] = timed(["find", str(large), "-false"])
        samples = results.in_turn("`run -- true` with 200,000 files: ms", runs, times=3)
    results.target("A run with 200,000 files", samples, "bubblewrap", 8)


def container(stage: Stage, results: Results) -> None:
    if has_engine():
        runs = {
            "hb": timed(supervisor(stage, "--image", IMAGE, "--", "true")),
            "docker run": timed(["docker", "run", "--rm", "--network", "none", IMAGE, "true"]),
        }
        samples = results.in_turn("`run --image … -- true`: ms", runs, times=3)
        results.target("A run in a container", samples, "docker run", 1.15)


def inside(stage: Stage, results: Results) -> None:
    url = "https://localhost/large"

    def sandboxed() -> float:
        return 1024 / transfer("hb", results, supervisor(stage, "--", *curl_words(url)))

    def alone() -> float:
        with Proxy(stage, "hb", cores=stage.cores) as proxy:
            return 1024 / transfer("hb", results, curl_words(url, *proxy.option("--proxy")))

    runs = {"hb": sandboxed, "the proxy alone": alone}
    samples = results.in_turn("1 GiB download in a sandbox: MiB a second", runs)
    results.target("Download in a sandbox: speed", samples, "the proxy alone", 0.5, is_floor=True)


class Browser:
    """Chromium, through the DevTools protocol on a process's stdio."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.input, self.output = process.stdin, process.stdout
        self.unread, self.session = b"", ""

    def call(self, method: str, **params: object) -> Any:
        message = {"id": 1, "sessionId": self.session, "method": method, "params": params}
        os.write(self.input.fileno(), json.dumps(message).encode() + b"\0")
        return self.wait_for("id", 1)["result"]

    def wait_for(self, key: str, value: object) -> Any:
        while True:
            while b"\0" not in self.unread:
                part = os.read(self.output.fileno(), 65536)
                if not part:
                    raise SystemExit("Chromium has ended. Run `hb-supervisor doctor`.")
                self.unread += part
            text, self.unread = self.unread.split(b"\0", 1)
            if (message := json.loads(text)).get(key) == value:
                return message

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True)
        return reply["result"].get("value")


def trust_origin(stage: Stage, home: str) -> None:
    """Makes a home for user 65534, whose Chromium verifies certificates as the sandbox's does."""
    script = """mkdir -p .pki/nssdb
        certutil -d sql:.pki/nssdb -N --empty-password
        certutil -d sql:.pki/nssdb -A -n bench -t C,, -i "$1"
        chown -R 65534 .
    """
    subprocess.run(["sh", "-ec", script, "sh", stage.path("ca.pem")], cwd=home, check=True)


def page(stage: Stage, results: Results) -> None:
    whole: Samples = defaultdict(list)

    def load(name: str, command: list[str], **options: Any) -> float:
        began = time.perf_counter()
        options.update(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with subprocess.Popen(command, **options) as process:
            browser = Browser(process)
            target = browser.call("Target.createTarget", url="about:blank")
            browser.session = browser.call("Target.attachToTarget", **target, flatten=True)[
                "sessionId"
            ]
            browser.evaluate("0")
            ready = time.perf_counter()
            # A browser goes on starting for a while, and that is no part of loading a page.
            time.sleep(1)
            asked = time.perf_counter()
            browser.call("Page.navigate", url=f"https://{HTTP2_HOSTS[0]}/page.html")
            browser.evaluate(
                "new Promise(done => document.readyState == 'complete' ? done() : onload = done)"
            )
            loaded = time.perf_counter()
            shown = browser.evaluate("[...document.images].filter(i => i.naturalWidth).length")
            browser.input.close()
        results.count("hb" if name == "hb" else "Chromium alone", 100, shown)
        whole[name].append((ready - began + loaded - asked) * 1000)
        return (loaded - asked) * 1000

    def plain() -> float:
        rules = ",".join(f"MAP {host} {address}" for host, address in HTTP2_ADDRESSES.items())
        command = ["sh", "-c", LAUNCHER.read_text(), "sh", f"--host-resolver-rules={rules}"]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            trust_origin(stage, home)
            env = {"HOME": home, "https_proxy": "direct://", "PATH": "/usr/bin:/bin"}
            # Chromium's own sandbox does not start as root.
            return load("no sandbox", command, env=env, user=65534, cwd=home)

    def sandboxed() -> float:
        return load("hb", supervisor(stage, "--", "hb-browser"))

    runs = {"hb": sandboxed, "no sandbox": plain}
    samples = results.in_turn("Chromium loads 100 images from 10 hosts: ms", runs, times=3)
    results.add("The same, with the start of the browser", whole)
    results.target("A page in Chromium", samples, "no sandbox", 1.05)
