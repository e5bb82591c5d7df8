"""Open MPI and rdma_cm on the fabric, beside TCP on loopback."""

import tempfile
import time
from pathlib import Path

from . import Benchmark, Word, background, free_port, need, number, output

CONNECTIONS = 5000
HELD_OPEN = 10_000
MIB = 1 << 20
RATE = r"(\d+) a second"


def netpipe_seconds(message_bytes: int, *launch: Word) -> float:
    """One way."""
    need("mpirun", "NPopenmpi")
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        sizes = ("-p", 0, "-l", message_bytes, "-u", message_bytes)
        output(*launch, "--allow-run-as-root", "-np", 2, "NPopenmpi", *sizes, "-o", results)
        # The third column is the time, but with too few digits. The second counts 2^20 bits a second.
        return 8 * message_bytes / MIB / number(r"^\s*\d+\s+(\S+)", results.read_text())


def on_fabric(message_bytes: int) -> float:
    return netpipe_seconds(message_bytes, "fauxband", "run", "--", "mpirun", "--host", "node0,node1")


def on_tcp(message_bytes: int) -> float:
    choice = ("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")
    return netpipe_seconds(message_bytes, "mpirun", *choice, "--host", "localhost:2")


def rdma_cm_rate(kind: str, count: int = CONNECTIONS, at_once: int = 1) -> float:
    need("cm_rate")
    server = ("cm_rate", kind, count, at_once, 4000)
    return number(RATE, output("fauxband", "run", "--", *server, ":::", *server, "node0"))


def tcp_rate() -> float:
    server = ("cm_rate", "tcp", CONNECTIONS, 1, free_port())
    with background(*server):
        time.sleep(0.2)
        return number(RATE, output(*server, "127.0.0.1"))


def connection_rate(name: str, kind: str) -> Benchmark:
    return Benchmark(
        name, "/s", lambda: rdma_cm_rate(kind), higher_is_better=True, peer=tcp_rate, peer_name="TCP", target=0.25
    )


BENCHMARKS = [
    Benchmark(
        "mpi-latency",
        "us",
        lambda: 1e6 * on_fabric(8),
        peer=lambda: 1e6 * on_tcp(8),
        peer_name="Open MPI over TCP",
        target=4,
    ),
    Benchmark(
        "mpi-bandwidth",
        "GB/s",
        lambda: MIB / 1e9 / on_fabric(MIB),
        higher_is_better=True,
        peer=lambda: MIB / 1e9 / on_tcp(MIB),
        peer_name="Open MPI over TCP",
        target=2,
    ),
    connection_rate("cm-connect", "cm"),
    connection_rate("cm-connect-with-qps", "qp"),
    Benchmark(
        "cm-10000-open", "/s", lambda: rdma_cm_rate("qp", HELD_OPEN, HELD_OPEN), higher_is_better=True, rounds=1
    ),
]
