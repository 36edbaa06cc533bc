"""Takes runs in turn, and keeps their figures, the failed requests and the targets."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle
from math import isnan, nan
from statistics import median

Samples = dict[str, list[float]]


@dataclass
class Target:
    work: str
    ratios: list[float]
    bound: float
    is_floor: bool

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    def is_met(self) -> bool:
        return self.ratio >= self.bound if self.is_floor else self.ratio <= self.bound


class Results:
    def __init__(self, rounds: int, only: list[str] | None) -> None:
        self.rounds, self.only = rounds, only
        self.rows: list[str] = []
        self.targets: list[Target] = []
        self.failed: Counter[str] = Counter()
        self.sent: Counter[str] = Counter()

    def in_turn(
        self, work: str, runs: Mapping[str, Callable[[], float]], times: int = 1
    ) -> Samples:
        """Each round runs every contender once, and starts with another one."""
        samples: Samples = {name: [] for name in runs}
        names = list(runs)
        for turn in range(self.rounds * times if names else 0):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                failures = self.failed.total()
                value = runs[name]()
                # A run that lost requests did less work. It keeps its place, so rounds still pair.
                samples[name].append(value if self.failed.total() == failures else nan)
        self.add(work, samples)
        return samples

    def add(self, work: str, samples: Samples) -> None:
        cells = "; ".join(f"{name} {spread(values)}" for name, values in samples.items())
        self.rows.append(f"| {work} | {cells} |")
        print(self.rows[-1], file=sys.stderr, flush=True)

    def count(self, name: str, sent: int, good: int) -> None:
        self.sent[name] += sent
        self.failed[name] += sent - good

    def target(
        self, work: str, samples: Samples, peer: str, bound: float, is_floor: bool = False
    ) -> None:
        if "hb" in samples and peer in samples:
            # A machine's speed drifts, so each run is set against the peer's of the same round.
            ratios = [ours / theirs for ours, theirs in zip(samples["hb"], cycle(samples[peer]))]
            if ratios := whole(ratios):
                self.targets.append(Target(f"{work}, against {peer}", ratios, bound, is_floor))

    def markdown(self) -> str:
        lines = ["| Work | Ratio (least–most) | Target | |", "|---|--:|--:|---|"]
        for target in self.targets:
            bound = f"{'≥' if target.is_floor else '≤'} {target.bound}"
            verdict = "met" if target.is_met() else "**missed**"
            ratio = f"{target.ratio:.2f} ({min(target.ratios):.2f}–{max(target.ratios):.2f})"
            lines.append(f"| {target.work} | {ratio} | {bound} | {verdict} |")
        lines += ["", "| Work | Median (least–most) |", "|---|---|", *self.rows, ""]
        counts = (f"{name} {self.failed[name]:,} of {sent:,}" for name, sent in self.sent.items())
        return "\n".join(lines) + (f"\nFailed requests: {', '.join(counts)}." if self.sent else "")


def whole(values: list[float]) -> list[float]:
    return [value for value in values if not isnan(value)]


def spread(samples: list[float]) -> str:
    def short(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    values = whole(samples)
    words = [short(median(values))] if values else []
    if len(values) > 1:
        words.append(f"({short(min(values))}–{short(max(values))})")
    if len(values) < len(samples):
        words.append(f"[{len(samples) - len(values)} of {len(samples)} runs failed]")
    return " ".join(words)
