"""What the kernel says of a running process."""

import time
from contextlib import suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    """This starts no program such as pgrep, whose CPU would be counted."""
    found: list[int] = []
    for listing in Path(f"/proc/{pid}").glob("task/*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    return [pid, *(member for child in children(pid) for member in family(child))]


def cpu_seconds(pid: int) -> float:
    # This is the id that `clock_getcpuclockid` gives for a process.
    return time.clock_gettime(~pid << 3 | 2)


def mib(pid: int, field: str) -> float:
    """A field of its status, such as VmRSS. A process that has exited has none."""
    rows = map(str.split, Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0] == f"{field}:") / 1024
