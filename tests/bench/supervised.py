"""What relaying costs inside the supervisor, where the guest and the link add to the work."""

import shlex
import subprocess
from collections import defaultdict
from functools import partial

from .clients import curl_words, successes
from .processes import children, cpu_seconds
from .results import Results, Samples
from .sandboxes import supervisor
from .stage import API, GIB, Stage
from .writes import POST


def hey(count: int, *flags: str, host: str = "localhost", path: str = "/small") -> str:
    words = ["-n", str(count), "-c", "64", *flags, "-host", host, f"https://{host}{path}"]
    return f'hey -x "$https_proxy" {shlex.join(words)}'


# Each with its number of requests.
LOADS = {
    "1 KiB on kept connections": (hey(19200), 19200),
    "small POSTs": (hey(19200, *POST, host=API, path="/api"), 19200),
    "a new connection each": (hey(2560, "-disable-keepalive"), 2560),
    "1 GiB download": (shlex.join(curl_words("https://localhost/large")), 1),
}


def guest_of(pid: int) -> int:
    """The sandbox's first process is the only child of bubblewrap."""
    return next(inner for child in children(pid) for inner in children(child))


def supervised(stage: Stage, results: Results) -> None:
    def measure(load: str, count: int, guests: Samples) -> float:
        script = f"{hey(128)} >/dev/null; echo; read _; {load}; echo; echo END; read _"
        command = supervisor(stage, "--", "sh", "-c", script)
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as run:
            assert run.stdin and run.stdout
            run.stdout.readline()
            pids = [run.pid, guest_of(run.pid)]
            before = list(map(cpu_seconds, pids))
            run.stdin.write("\n")
            said = ""
            while (line := run.stdout.readline()) not in ["END\n", ""]:
                said += line
            unit = 1e6 / count if count > 1 else 1
            own, guest = ((cpu_seconds(pid) - at) * unit for pid, at in zip(pids, before))
        results.count("hb", count, successes(said) if count > 1 else said.startswith(f"200 {GIB} "))
        guests["its guest"].append(guest)
        return own

    for name, (load, count) in LOADS.items():
        samples: Samples = defaultdict(list, {"the supervisor": []})
        run = partial(measure, load, count, samples)
        samples["the supervisor"] = [run() for _ in range(results.rounds)]
        unit = "µs a request" if count > 1 else "s"
        results.add(f"In a sandbox, {name}: CPU {unit}", samples)
