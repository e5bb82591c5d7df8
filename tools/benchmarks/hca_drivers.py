"""PM and multirail beside perftest on the same fabric, and ibcablecheck beside ibnetdiscover."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import Benchmark, Word, need, number, output
from .verbs import MIB, bandwidth_gb_per_s

ROUND_TRIPS = 20_000
LARGE_MESSAGES = 8192
HOSTS = 11664


def on_two_hosts(first: Sequence[Word], second: Sequence[Word], pinned: bool) -> str:
    """For latency each is pinned to a processor of its own, as is the peer, since sharing one triples it."""
    need(str(first[0]))
    if pinned:
        cpus = os.sched_getaffinity(0)
        first, second = ("taskset", "-c", min(cpus), *first), ("taskset", "-c", max(cpus), *second)
    return output("fauxband", "run", "--", *first, ":::", *second)


def send_latency_us() -> float:
    command = ("ib_send_lat", "-F", "-s", 8, "-n", ROUND_TRIPS)
    return number(r"^node1: +8(?:\s+[\d.]+){3}\s+([\d.]+)", on_two_hosts(command, (*command, "node0"), pinned=True))


def pmtest(passive: str, *active: Word) -> str:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "pm.conf")
        config.write_text(output("fauxband", "run", "--quiet", "--", "mkpmibconf"))
        command = ("pmtest", "-config", config)
        return on_two_hosts((*command, passive), (*command, "-dest", 0, *active), pinned=passive == "-reply")


def pm_latency_us() -> float:
    return number(r"([\d.]+) us a round trip", pmtest("-reply", "-ping", "-iter", ROUND_TRIPS)) / 2


def pm_gb_per_s() -> float:
    return number(r"([\d.]+) MB/s", pmtest("-vreply", "-vwrite", "-len", MIB, "-iter", LARGE_MESSAGES)) / 1e3


def multirail(size: int, iterations: int, column: int) -> float:
    command = ("multirail-bench", "--size", 2, "--root", "node0", "--sizes", size, "--iterations", iterations)
    text = on_two_hosts((*command, "--rank", 0), (*command, "--rank", 1), pinned=size < MIB)
    return number(rf"^node0: +1 +{size}(?: +[\d.]+){{{column}}} +([\d.]+)", text)


def walk_seconds(command: str) -> float:
    """The command alone, without building the fabric."""
    need(command.split()[0])
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.topo")
        plan.write_text(output("fauxband", "topo", f"fat-tree:{HOSTS}", "--to", "ibdm"))
        script = f"TIMEFORMAT='%R s'; time {command} >/dev/null"
        return number(r"^([\d.]+) s$", output("fauxband", "run", "--topology", plan, "--", "bash", "-c", script, cwd=plan.parent))


BENCHMARKS = [
    *(
        Benchmark(f"{name}-lat", "us", ours, peer=send_latency_us, peer_name="ib_send_lat", target=1 / 1.5)
        for name, ours in (("pm", pm_latency_us), ("multirail", lambda: multirail(8, ROUND_TRIPS, 0)))
    ),
    *(
        Benchmark(
            f"{name}-bw",
            "GB/s",
            ours,
            higher_is_better=True,
            peer=lambda: bandwidth_gb_per_s("ib_write_bw", MIB),
            peer_name="ib_write_bw",
            target=0.9,
        )
        for name, ours in (("pm", pm_gb_per_s), ("multirail", lambda: multirail(MIB, LARGE_MESSAGES // 2, 1) / 1e3))
    ),
    Benchmark(
        f"ibcablecheck-{HOSTS}",
        "s",
        lambda: walk_seconds("ibcablecheck plan.topo"),
        peer=lambda: walk_seconds("ibnetdiscover"),
        peer_name="ibnetdiscover",
        target=2,
    ),
]
