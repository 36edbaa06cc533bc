"""Runs on Kubernetes, against kubectl, on the cluster of scripts/cluster."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from .clients import curl_words, transfer
from .processes import family, mib
from .results import Results
from .sandboxes import IMAGE, has_engine, supervisor, timed
from .stage import Stage

CLUSTER = Path(__file__).parents[2] / "scripts/cluster"
GUEST_IMAGE = "localhost/hb-guest:bench"
IN_POD = ["--backend=kubernetes", f"--image={IMAGE}", f"--guest-image={GUEST_IMAGE}", "--"]


@contextmanager
def cluster(stage: Stage) -> Iterator[str]:
    """Yields its kubectl."""
    folder, guest = stage.path("cluster"), stage.path("guest.tar")
    script = f"""set -o pipefail; {CLUSTER} up {folder}
        docker save {IMAGE} | {CLUSTER} load {folder}
        hb-supervisor image build guest --tag {GUEST_IMAGE} --archive {guest}
        {CLUSTER} load {folder} <{guest}"""
    os.environ.update(KUBECONFIG=f"{folder}/kubeconfig", KUBECACHEDIR=f"{folder}/cache")
    try:
        environment = {**os.environ, "HOME": os.environ["CALLER_HOME"]}
        subprocess.run(["bash", "-ec", script], stdout=sys.stderr, env=environment, check=True)
        yield f"{folder}/bin/kubectl"
    finally:
        subprocess.run([CLUSTER, "down", folder], check=True)


def pods(stage: Stage, results: Results) -> None:
    if not Path("/sys/fs/cgroup/memory").exists():
        print("SKIPPED the runs in a pod: the test cluster needs cgroup v1", file=sys.stderr)
    elif has_engine():
        with cluster(stage) as kubectl:
            start(stage, results, kubectl)
            download(stage, results, kubectl)
            many(stage, results)


def start(stage: Stage, results: Results, kubectl: str) -> None:
    def plain() -> float:
        words = f"run p{time.time_ns()} --image={IMAGE} --restart=Never --attach --rm -q -- true"
        return timed([kubectl, *words.split()])()

    runs = {"hb": timed(supervisor(stage, *IN_POD, "true")), "kubectl run": plain}
    samples = results.in_turn("`run --backend kubernetes -- true`: ms", runs, times=3)
    results.target("A run in a pod", samples, "kubectl run", 1.3)


def download(stage: Stage, results: Results, kubectl: str) -> None:
    for words in [f"run sink --image={IMAGE} -- sleep inf", "wait --for=condition=Ready pod/sink"]:
        subprocess.run([kubectl, *words.split()], stdout=subprocess.DEVNULL, check=True)

    def sandboxed() -> float:
        command = supervisor(stage, *IN_POD, *curl_words("https://localhost/large"))
        return 1024 / transfer("hb", results, command)

    def plain() -> float:
        script = f"head -c 1G /dev/zero | {kubectl} exec -i sink -- sh -c 'cat >/dev/null'"
        return 1024e3 / timed(["sh", "-c", script])()

    runs = {"hb": sandboxed, "kubectl exec": plain}
    samples = results.in_turn("1 GiB download in a pod: MiB a second", runs)
    results.target("Download in a pod: speed", samples, "kubectl exec", 0.7, is_floor=True)


def many(stage: Stage, results: Results) -> None:
    def cost(count: int) -> tuple[float, float]:
        """The CPU time and the memory of each supervisor, with its helper process."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = supervisor(stage, *IN_POD, "sh", "-c", "echo up; cat")
        runs = [Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) for _ in range(count)]
        are_up = [run.stdout is not None and run.stdout.readline() == b"up\n" for run in runs]
        memory = sum(map(private_mib, [run.pid for run, is_up in zip(runs, are_up) if is_up]))
        for run in runs:
            run.communicate()
        results.count("hb", count, sum(run.returncode == 0 for run in runs))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return seconds * 1000 / count, memory / count

    costs = {f"at {count}:": [cost(count) for _ in range(2)] for count in (5, 50)}
    for index, unit in enumerate(["CPU ms", "MiB"]):
        samples = {name: [cost[index] for cost in both] for name, both in costs.items()}
        results.add(f"Runs in pods at once, on the supervisor's machine: {unit} each", samples)


def private_mib(pid: int) -> float:
    return sum(mib(member, "RssAnon") for member in family(pid))
