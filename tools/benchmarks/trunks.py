"""Stock verbs programs across a trunk, beside kernel TCP."""

import os
import tempfile
from pathlib import Path

from . import Benchmark, Unavailable, Word, background, need, output, qperf

KIB = 1 << 10


def across(carrier: str, program: str, size: int, iterations: int, *options: Word) -> list[float]:
    """The client's line of results."""
    need(program)
    with tempfile.TemporaryDirectory() as folder:
        if carrier == "shm":
            trunks = [f"shm:bench{os.getpid()}"] * 2
        else:
            trunks = [f"dpdk:net_memif0,role={role},socket={Path(folder, 'memif')}" for role in ("server", "client")]
            if not any(Path(path, "..", "lib", "libfauxband-dpdk.so").exists() for path in os.get_exec_path()):
                raise Unavailable("the DPDK module is not built")
        command: list[Word] = [program, "-F", "-s", size, "-n", iterations, *options]
        run: list[Word] = ["--topology", "pair", "--", *command, ":::", *command, "node0"]
        with background("fauxband", "run", "--trunk", f"0/2:{trunks[0]}", *run) as first:
            text = output("fauxband", "run", "--trunk", f"1/2:{trunks[1]}", *run)
            first.wait(timeout=10)
    line = [line for line in text.splitlines() if line.split()[:2] == ["node1:", str(size)]][-1]
    return [float(word) for word in line.split()[1:]]


def bandwidth_gb_per_s(carrier: str) -> float:
    return across(carrier, "ib_write_bw", 64 * KIB, 20_000, "--report_gbits", "-N")[3] / 8


def million_messages_per_s(carrier: str) -> float:
    return across(carrier, "ib_write_bw", 64, 500_000, "-N")[4]


def tcp_gb_per_s() -> float:
    return qperf("tcp_bw", 64 * KIB)


BENCHMARKS = [
    Benchmark("shm-write-bw", "GB/s", lambda: bandwidth_gb_per_s("shm"), True, tcp_gb_per_s, "qperf tcp_bw", 1.0, 3),
    Benchmark("memif-write-bw", "GB/s", lambda: bandwidth_gb_per_s("memif"), True, tcp_gb_per_s, "qperf tcp_bw", rounds=3),
    Benchmark("shm-write-rate", "M/s", lambda: million_messages_per_s("shm"), True, rounds=3),
    Benchmark("memif-write-rate", "M/s", lambda: million_messages_per_s("memif"), True, rounds=3),
]
