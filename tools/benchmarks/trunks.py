"""A trunk alone beside dpdk-testpmd, and stock verbs programs across one beside kernel TCP."""

import functools
import os
import tempfile
import time
from pathlib import Path

from . import Benchmark, Failed, Unavailable, Word, background, need, number, output, qperf

KIB = 1 << 10


def ends(carrier: str, folder: str) -> list[str]:
    if carrier == "shm":
        return [f"shm:bench{os.getpid()}"] * 2
    if not any(Path(path, "..", "lib", "libfauxband-dpdk.so").exists() for path in os.get_exec_path()):
        raise Unavailable("the DPDK module is not built")
    return [f"dpdk:net_memif0,role={role},socket={Path(folder, 'memif')}" for role in ("server", "client")]


def alone(carrier: str, size: int) -> float:
    """Millions of packets a second, from one fabric's port to another's."""
    need("trunk_rate")
    with tempfile.TemporaryDirectory() as near, tempfile.TemporaryDirectory() as far:
        trunks = ends(carrier, near)
        with background("trunk_rate", f"0/2:{trunks[0]}", size, cwd=Path(near)):
            text = output("trunk_rate", f"1/2:{trunks[1]}", size, cwd=Path(far), timeout_s=30)
    return number(r"(\d+) packets/s", text) / 1e6


def testpmd(size: int) -> float:
    """The same for frames between two processes over memif."""
    need("dpdk-testpmd")
    processors = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:

        def end(index: int, seconds: int, mode: str) -> list[Word]:
            device = ends("memif", folder)[index].removeprefix("dpdk:") + ",bsize=8192" * index
            eal = f"--no-pci --no-huge -m 256 --no-shconf --no-telemetry --lcores=(0,1)@{processors[-index]}"
            forwarding = f"--forward-mode={mode} --mbuf-size=8320 --txpkts={size} --total-num-mbufs=4096 --stats-period=1"
            return ["timeout", "--preserve-status", seconds, "dpdk-testpmd", *eal.split(), f"--vdev={device}", "--", *forwarding.split()]

        with background(*end(0, 10, "txonly"), env={"RUNTIME_DIRECTORY": folder}):
            time.sleep(1)
            text = output(*end(1, 4, "rxonly"), env={"RUNTIME_DIRECTORY": folder})
    if number(r"RX-bytes:\s*(\d+)", text) < 0.9 * size * number(r"RX-packets:\s*(\d+).*RX-bytes", text):
        raise Failed("dpdk-testpmd sent shorter frames than it was asked to")
    return number(r"Rx-pps:\s*(\d+)", text) / 1e6


def across(carrier: str, program: str, size: int, iterations: int, *options: Word) -> list[float]:
    """The client's line of results."""
    need(program)
    with tempfile.TemporaryDirectory() as folder:
        trunks = ends(carrier, folder)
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
    Benchmark(f"{carrier}-alone-{size}", "M/s", functools.partial(alone, carrier, size), True,
              functools.partial(testpmd, size), "dpdk-testpmd over memif", 0.5, 3)
    for carrier in ("shm", "memif")
    for size in (64, 4 * KIB)
] + [
    Benchmark("shm-write-bw", "GB/s", lambda: bandwidth_gb_per_s("shm"), True, tcp_gb_per_s, "qperf tcp_bw", 1.0, 3),
    Benchmark("memif-write-bw", "GB/s", lambda: bandwidth_gb_per_s("memif"), True, tcp_gb_per_s, "qperf tcp_bw", rounds=3),
    Benchmark("shm-write-rate", "M/s", lambda: million_messages_per_s("shm"), True, rounds=3),
    Benchmark("memif-write-rate", "M/s", lambda: million_messages_per_s("memif"), True, rounds=3),
]
