"""A trunk alone beside dpdk-testpmd, and stock verbs programs across one beside kernel TCP."""

import functools
import os
import re
import statistics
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


def processor(end: int) -> int:
    """The two ends of a flood are kept apart, for us as for testpmd."""
    return sorted(os.sched_getaffinity(0))[-end]


def alone(carrier: str, size: int) -> float:
    """Millions of packets a second, from one fabric's port to another's."""
    need("trunk_rate")
    with tempfile.TemporaryDirectory() as near, tempfile.TemporaryDirectory() as far:
        trunks = ends(carrier, near)
        with background("taskset", "-c", processor(0), "trunk_rate", f"0/2:{trunks[0]}", size, cwd=Path(near)):
            text = output("taskset", "-c", processor(1), "trunk_rate", f"1/2:{trunks[1]}", size, cwd=Path(far), timeout_s=30)
    return number(r"(\d+) packets/s", text) / 1e6


def testpmd(size: int) -> float:
    """The same for frames between two processes over memif."""
    need("dpdk-testpmd")
    # A frame must fit one buffer, as the driver mishandles chains, and larger ones than needed slow it down.
    buffer = max(size, 2 * KIB)
    with tempfile.TemporaryDirectory() as folder:

        def end(index: int, seconds: int, mode: str) -> list[Word]:
            device = ends("memif", folder)[index].removeprefix("dpdk:") + f",bsize={buffer}" * index
            eal = f"--no-pci --no-huge -m 256 --no-shconf --no-telemetry --lcores=(0,1)@{processor(index)}"
            forwarding = f"--forward-mode={mode} --mbuf-size={buffer + 128} --txpkts={size} --total-num-mbufs=4096 --stats-period=1"
            return ["timeout", "--preserve-status", seconds, "dpdk-testpmd", *eal.split(), f"--vdev={device}", "--", *forwarding.split()]

        with background(*end(0, 10, "txonly"), env={"RUNTIME_DIRECTORY": folder}):
            time.sleep(1)
            text = output(*end(1, 5, "rxonly"), env={"RUNTIME_DIRECTORY": folder})
    if number(r"RX-bytes:\s*(\d+)", text) < 0.9 * size * number(r"RX-packets:\s*(\d+).*RX-bytes", text):
        raise Failed("dpdk-testpmd sent shorter frames than it was asked to")
    # Its first report covers no time.
    rates = [int(rate) for rate in re.findall(r"Rx-pps:\s*(\d+)", text)[1:]]
    if not rates:
        raise Failed("dpdk-testpmd reported no rate")
    return statistics.median(rates) / 1e6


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


def processor_ns(pid: int) -> int:
    """What a process and its descendants have used."""
    return sum(
        int((task / "schedstat").read_text().split()[0]) + sum(processor_ns(int(child)) for child in (task / "children").read_text().split())
        for task in Path(f"/proc/{pid}/task").iterdir()
    )


def idle_percent(carrier: str) -> float:
    """The share of a processor that one instance takes while nothing is sent."""
    run = ["--topology", "pair", "--timeout", "60", "--", "sh", "-c", "echo joined; exec sleep 60"]
    with tempfile.TemporaryDirectory() as folder:
        trunks = ends(carrier, folder)
        with (
            background("fauxband", "run", "--trunk", f"0/2:{trunks[0]}", *run, capture=True) as first,
            background("fauxband", "run", "--trunk", f"1/2:{trunks[1]}", *run),
        ):
            line = first.stdout.readline() if first.stdout else ""
            if line != "joined\n":
                raise Failed(f"the parts did not join: {line}")
            before_ns, start_ns = processor_ns(first.pid), time.monotonic_ns()
            time.sleep(1)
            return 100 * (processor_ns(first.pid) - before_ns) / (time.monotonic_ns() - start_ns)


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
    Benchmark("shm-idle", "% CPU", lambda: idle_percent("shm"), target=5, rounds=3),
    Benchmark("memif-idle", "% CPU", lambda: idle_percent("memif"), target=5, rounds=3),
]
