"""Subnet management, beside ibsim."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import SOURCE, Benchmark, Failed, Unavailable, Word, background, need, number, output, seconds

OPENSM_ONCE = "OSM_TMP_DIR=. OSM_CACHE_DIR=. opensm -o -f osm.log >/dev/null && grep -q 'SUBNET UP' osm.log"
BRING_UP_AND_DISCOVER = f"{OPENSM_ONCE} && ibnetdiscover >discovered"


class Ibsim(NamedTuple):
    pid: int
    started: float
    client_env: dict[str, str]


@contextlib.contextmanager
def fat_tree(hosts: int) -> Iterator[Path]:
    """A topology file, alone in a scratch folder."""
    generator = SOURCE.parent / "shared/tools/fat_tree.py"
    command: tuple[Word, ...] = ("fauxband", "topo", f"fat-tree:{hosts}", "--rate", "4xQDR", "--to", "ibnetdiscover")
    if generator.exists():
        command = (sys.executable, generator, hosts)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fabric.ibnetdiscover")
        path.write_text(output(*command))
        yield path


@contextlib.contextmanager
def ibsim(path: Path) -> Iterator[Ibsim]:
    need("ibsim", "opensm", "ibnetdiscover")
    preload = next(Path("/usr/lib").glob("**/umad2sim/libumad2sim.so"), None)
    if not preload:
        raise Unavailable("libumad2sim is not installed")
    env = {"IBSIM_SOCKNAME": f"bench{os.getpid()}"}
    command = ("stdbuf", "-oL", "ibsim", "-s", "-n", "-N", "14000", "-S", "1700", "-P", "90000", path)
    started = time.perf_counter()
    with background(*command, env=env, capture=True) as process:
        if not any("simulator ready" in line for line in process.stdout or ()):
            raise Failed("ibsim did not load the file")
        yield Ibsim(process.pid, started, {**env, "LD_PRELOAD": str(preload)})


def on_fauxband(path: Path, manager: str, script: str) -> tuple[Word, ...]:
    return ("fauxband", "run", "--sm", manager, "--topology", path, "--", "sh", "-c", script)


def our_seconds(hosts: int, manager: str, script: str) -> float:
    with fat_tree(hosts) as path:
        return seconds(*on_fauxband(path, manager, script), cwd=path.parent)


def ibsim_seconds(hosts: int, script: str, with_load: bool = True) -> float:
    with fat_tree(hosts) as path, ibsim(path) as simulator:
        started = simulator.started if with_load else time.perf_counter()
        if script:
            output("sh", "-c", script, env=simulator.client_env, cwd=path.parent)
        return time.perf_counter() - started


def our_round_trip_us() -> float:
    with fat_tree(648) as path:
        return number(r"([\d.]+) us", output(*on_fauxband(path, "none", "smp_round_trip 200000")))


def ibsim_round_trip_us() -> float:
    with fat_tree(648) as path, ibsim(path) as simulator:
        return number(r"([\d.]+) us", output("smp_round_trip", 20000, env=simulator.client_env, cwd=path.parent))


def peak_mb(status: str) -> float:
    return number(r"^VmHWM:\s*(\d+) kB", status) / 1024


def our_memory_mb() -> float:
    # A command's parent is the server.
    with fat_tree(11664) as path:
        return peak_mb(output(*on_fauxband(path, "builtin", "cat /proc/$PPID/status")))


def ibsim_memory_mb() -> float:
    with fat_tree(11664) as path, ibsim(path) as simulator:
        return peak_mb(Path(f"/proc/{simulator.pid}/status").read_text())


def full_subnet_s() -> float:
    """49,151 LIDs, the last of them a switch's."""
    pingpong = ("ibv_rc_pingpong", "-c")
    topology = ("--topology", "fat-tree:45272,radix=64")
    return seconds("fauxband", "run", *topology, "--", *pingpong, ":::", "@node45271", *pingpong, "node0")


def beside_ibsim(
    name: str, unit: str, ours: Callable[[], float], peer: Callable[[], float], target: float, slow: bool = False
) -> Benchmark:
    return Benchmark(name, unit, ours, peer=peer, peer_name="ibsim", target=target, rounds=1 if slow else 3, slow=slow)


BENCHMARKS = [
    beside_ibsim("smp-round-trip", "us", our_round_trip_us, ibsim_round_trip_us, 10),
    beside_ibsim(
        "opensm-1944",
        "s",
        partial(our_seconds, 1944, "none", BRING_UP_AND_DISCOVER),
        partial(ibsim_seconds, 1944, BRING_UP_AND_DISCOVER),
        2,
    ),
    beside_ibsim("load-11664", "s", partial(our_seconds, 11664, "none", "true"), partial(ibsim_seconds, 11664, ""), 20),
    beside_ibsim("memory-11664", "MB", our_memory_mb, ibsim_memory_mb, 1, slow=True),
    beside_ibsim(
        "builtin-sm-11664",
        "s",
        partial(our_seconds, 11664, "builtin", "ibstat | grep -q Active"),
        partial(ibsim_seconds, 11664, OPENSM_ONCE, with_load=False),
        20,
        slow=True,
    ),
    Benchmark("full-lid-range", "s", full_subnet_s, rounds=1, slow=True),
]
