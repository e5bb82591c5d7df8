"""Time and peak memory at ten times the usual size. The peer is ten times the figure at the usual size.

Memory is that of the largest process, which is the server as a rule.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import Benchmark, Word, timed

FACTOR = 10
#: Below 1, for noise and for caches that the larger job overflows.
TARGET = 0.7
SCENARIO_HOSTS = 648

#: Takes a size and an empty folder, and gives the arguments of `fauxband`.
Job = Callable[[int, Path], list[Word]]


def fat_tree(hosts: int, folder: Path) -> list[Word]:
    pingpong: list[Word] = ["ibv_rc_pingpong", "-n", 10]
    return ["run", "--topology", f"fat-tree:{hosts}", "--", *pingpong, ":::", f"@node{hosts - 1}", *pingpong, "node0"]


def guests(hosts: int, folder: Path) -> list[Word]:
    """Half of the hosts wait with a QP each, and then the other half talk to them."""
    pingpong: list[Word] = ["ibv_rc_pingpong", "-e", "-n", 10]
    commands = [pingpong] * (hosts // 2) + [[*pingpong, f"node{host}"] for host in range(hosts // 2)]
    return ["run", "--topology", f"fat-tree:{hosts}", "--", *(word for command in commands for word in (*command, ":::")), "@node0", "true"]


def flows(hosts: int, folder: Path) -> list[Word]:
    return ["traffic", "--topology", f"fat-tree:{hosts}", "--pattern", "permutation", "--bytes", "64K"]


def verbs(kind: str) -> Job:
    return lambda count, folder: ["run", "--topology", "star:1,adapters=2", "--", "time_verbs", count, kind]


def scenario(folder: Path, **keys: object) -> list[Word]:
    path = folder / "scenario.yaml"
    path.write_text(json.dumps({"version": 1, "topology": f"fat-tree:{SCENARIO_HOSTS}", **keys}))
    return ["test", path]


def commands(count: int, folder: Path) -> list[Word]:
    return scenario(folder, commands=[{"run": ["echo", f"{i}"], "host": "node0", "expect": {"output": f"^{i}$"}} for i in range(count)])


def faults(count: int, folder: Path) -> list[Word]:
    """In virtual time, so that each ends before the next begins. All are on one cable."""
    outages = [f"link-down node0/P1 at {20 * i + 1}ms for 1ms" for i in range(count)]
    return scenario(folder, seed=1, faults=outages, commands=[{"run": ["sleep", f"{count / 50 + 1}"]}])


def expectations(count: int, folder: Path) -> list[Word]:
    """Each is of a fault of its own."""
    hosts = [f"node{i % SCENARIO_HOSTS}" for i in range(count // 2)]
    return scenario(
        folder,
        seed=1,
        faults=[f"link-down {host}/P1 at {i + 1}ms for 1ms" for i, host in enumerate(hosts)],
        commands=[{"run": ["sleep", f"{count / 1000 + 1}"]}],
        expect=[
            *({"counter": "link_downed", "port": f"{host}/P1"} for host in hosts),
            *({"completion": "IBV_WC_RETRY_EXC_ERR", "host": host, "count": 0} for host in hosts),
        ],
    )


def cost(job: Job, size: int, is_memory: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        _, seconds, megabytes = timed("fauxband", *job(size, Path(folder)), cwd=Path(folder))
    return megabytes if is_memory else seconds


def growth(name: str, job: Job, usual: int, is_memory: bool) -> Benchmark:
    return Benchmark(
        f"{name}-{FACTOR * usual}-{'memory' if is_memory else 'time'}",
        "MB" if is_memory else "s",
        lambda: cost(job, FACTOR * usual, is_memory),
        peer=lambda: FACTOR * cost(job, usual, is_memory),
        peer_name=f"{FACTOR} times that of {usual}",
        target=TARGET,
        rounds=1 if is_memory else 3,
    )


JOBS: list[tuple[str, Job, int]] = [
    ("hosts", fat_tree, 1000),
    ("guests", guests, 50),
    ("flows", flows, 1000),
    ("qps", verbs("qps"), 1000),
    ("regions", verbs("regions"), 10_000),
    ("commands", commands, 100),
    ("faults", faults, 1000),
    ("expectations", expectations, 1000),
]

BENCHMARKS = [growth(name, job, usual, is_memory) for name, job, usual in JOBS for is_memory in (False, True)]
